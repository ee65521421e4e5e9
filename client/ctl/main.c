/* inferctl: reads the command line, and runs one command. */
#include <fnmatch.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "client/ctl/command.h"
#include "config.h"
#include "protocol/frame.h"

static const char usage[] =
    "Usage: inferctl [FLAG...] COMMAND\n"
    "\n"
    "Commands:\n"
    "  models            list the models and their states\n"
    "  status [MODEL]    show readiness and statistics, and a model's inputs and outputs\n"
    "  load MODEL        load or reload a model\n"
    "  unload MODEL      unload a model\n"
    "  infer MODEL       run a model on .npy files\n"
    "      --input NAME=FILE.npy     one for each input; a lone input needs no name\n"
    "      --output-dir DIR          gets NAME.npy for each output\n"
    "  classify MODEL IMAGE...       say what JPEG, PNG or WebP files show; - is standard input\n"
    "      --top N                   classes for each (5)\n"
    "  detect MODEL IMAGE...         find the things in them\n"
    "      --top N                   the most boxes for each (100)\n"
    "      --threshold SCORE         the least score, from 0 to 1 (0.25)\n"
    "  bench MODEL       measure rate and latency\n"
    "      --concurrency N           requests in flight (1)\n"
    "      --seconds S               how long (5)\n"
    "      --shape NAME=1,3,224,224  of an input that is made up; sizes that vary default to 1\n"
    "      --input NAME=FILE.npy     real data for an input\n"
    "      --shm                     keep the tensors in shared memory\n"
    "\n"
    "Flags:\n"
    "  --server unix:PATH|tcp:HOST:PORT  where the daemon is (its default socket)\n"
    "  --key-file FILE                   holds the API key for TCP (else $INFERD_API_KEY)\n"
    "  --timeout SECONDS                 the longest wait for an answer (300)\n"
    "  --json                            print JSON\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 refused, 2 wrong usage, 3 no daemon, 4 no such model,\n"
    "5 not ready or overloaded, 6 timed out, 7 a file could not be read or written.\n";

enum flag {
    FLAG_SERVER = 2, /* getopt gives 1 for a word that is no flag */
    FLAG_KEY_FILE,
    FLAG_TIMEOUT,
    FLAG_JSON,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_INPUT,
    FLAG_OUTPUT_DIR,
    FLAG_CONCURRENCY,
    FLAG_SECONDS,
    FLAG_SHAPE,
    FLAG_SHM,
    FLAG_TOP,
    FLAG_THRESHOLD,
    FLAG_END,
};
#define BIT(flag) (1U << (flag))
enum { MAX_COUNT = 65536, MAX_SECONDS = 1000000 };
enum { DEFAULT_TIMEOUT_MS = 300000, DEFAULT_BENCH_SECONDS = 5 };

static const struct option flags[] = {
    {"server", required_argument, NULL, FLAG_SERVER},
    {"key-file", required_argument, NULL, FLAG_KEY_FILE},
    {"timeout", required_argument, NULL, FLAG_TIMEOUT},
    {"json", no_argument, NULL, FLAG_JSON},
    {"help", no_argument, NULL, FLAG_HELP},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"input", required_argument, NULL, FLAG_INPUT},
    {"output-dir", required_argument, NULL, FLAG_OUTPUT_DIR},
    {"concurrency", required_argument, NULL, FLAG_CONCURRENCY},
    {"seconds", required_argument, NULL, FLAG_SECONDS},
    {"shape", required_argument, NULL, FLAG_SHAPE},
    {"shm", no_argument, NULL, FLAG_SHM},
    {"top", required_argument, NULL, FLAG_TOP},
    {"threshold", required_argument, NULL, FLAG_THRESHOLD},
    {0},
};

static const struct verb {
    const char *name;
    enum exit_status (*run)(const struct command *command);
    size_t min_words, max_words; /* a model, then images */
    unsigned own_flags, needed_flags;
} verbs[] = {
    {"models", command_models, 0, 0, 0, 0},
    {"status", command_status, 0, 1, 0, 0},
    {"load", command_load, 1, 1, 0, 0},
    {"unload", command_unload, 1, 1, 0, 0},
    {"infer", command_infer, 1, 1, BIT(FLAG_INPUT) | BIT(FLAG_OUTPUT_DIR), BIT(FLAG_OUTPUT_DIR)},
    {"classify", command_classify, 2, SIZE_MAX, BIT(FLAG_TOP), 0},
    {"detect", command_detect, 2, SIZE_MAX, BIT(FLAG_TOP) | BIT(FLAG_THRESHOLD), 0},
    {"bench", command_bench, 1, 1,
     BIT(FLAG_INPUT) | BIT(FLAG_CONCURRENCY) | BIT(FLAG_SECONDS) | BIT(FLAG_SHAPE) | BIT(FLAG_SHM),
     0},
};

struct command_line {
    struct command command;
    struct arguments words; /* what is not a flag */
    const char *server, *key_file;
    unsigned given_flags;
};

static void command_line_clear(struct command_line *line)
{
    inferd_client_free(line->command.client);
    mem_free(line->command.inputs.items);
    mem_free(line->command.shapes.items);
    mem_free(line->words.items);
}

static const char *name_of(enum flag flag)
{
    return flags[flag - FLAG_SERVER].name;
}

static enum exit_status add_argument(struct arguments *arguments, const char *text)
{
    const char **items = mem_resize(arguments->items, arguments->count + 1, sizeof *items);
    if (!items)
        return command_fail_for_memory();
    arguments->items = items;
    items[arguments->count++] = text;
    return EXIT_DONE;
}

static enum exit_status set_number(struct command *command, enum flag flag, const char *text)
{
    bool is_count = flag == FLAG_CONCURRENCY || flag == FLAG_TOP;
    int most = is_count ? MAX_COUNT : MAX_SECONDS;
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number > 0 && number <= most) || (is_count && number != floor(number)))
        return command_fail(EXIT_USAGE, "--%s takes a %snumber above 0 and up to %d, not '%s'",
                            name_of(flag), is_count ? "whole " : "", most, text);
    if (flag == FLAG_TOP)
        command->top = (uint64_t)number;
    else if (is_count)
        command->concurrency = (size_t)number;
    else if (flag == FLAG_SECONDS)
        command->seconds = number;
    else
        command->timeout_ms = (int)ceil(number * 1000);
    return EXIT_DONE;
}

static enum exit_status set_threshold(struct command *command, const char *text)
{
    char *end;
    double score = strtod(text, &end);
    if (*end || end == text || !(score >= 0 && score <= 1))
        return command_fail(EXIT_USAGE, "--threshold takes a number from 0 to 1, not '%s'", text);
    command->threshold_ppm = (uint64_t)fmax(round(score * FRAME_PPM), 1);
    return EXIT_DONE;
}

static bool looks_like_address(const char *text)
{
    return fnmatch("unix:?*", text, 0) == 0 || fnmatch("tcp:?*:[0-9]*", text, 0) == 0;
}

static enum exit_status set_flag(struct command_line *line, enum flag flag, const char *value)
{
    line->given_flags |= BIT(flag);
    switch (flag) {
    case FLAG_SERVER:
        line->server = value;
        if (looks_like_address(value))
            return EXIT_DONE;
        return command_fail(EXIT_USAGE, "--server takes unix:PATH or tcp:HOST:PORT, not '%s'",
                            value);
    case FLAG_KEY_FILE:
        line->key_file = value;
        return EXIT_DONE;
    case FLAG_TIMEOUT:
    case FLAG_CONCURRENCY:
    case FLAG_SECONDS:
    case FLAG_TOP:
        return set_number(&line->command, flag, value);
    case FLAG_THRESHOLD:
        return set_threshold(&line->command, value);
    case FLAG_INPUT:
        return add_argument(&line->command.inputs, value);
    case FLAG_SHAPE:
        return add_argument(&line->command.shapes, value);
    case FLAG_OUTPUT_DIR:
        line->command.output_dir = value;
        return EXIT_DONE;
    default:
        return EXIT_DONE;
    }
}

static enum exit_status parse(struct command_line *line, int argc, char **argv)
{
    enum exit_status status = EXIT_DONE;
    bool in_inputs = false;
    while (!status) {
        int at = optind, option = getopt_long(argc, argv, "-:h", flags, NULL);
        if (option == -1)
            break;
        if (option == ':')
            return command_fail(EXIT_USAGE, "%s needs a value", argv[at]);
        if (option == '?')
            return command_fail(EXIT_USAGE, "there is no flag %s; try --help", argv[at]);
        bool is_word = option == 1;
        /* --input a=a.npy b=b.npy */
        if (is_word && in_inputs && strchr(optarg, '=') && line->words.count >= 2)
            status = add_argument(&line->command.inputs, optarg);
        else if (is_word)
            status = add_argument(&line->words, optarg);
        else
            status = set_flag(line, option == 'h' ? FLAG_HELP : (enum flag)option, optarg);
        in_inputs = is_word ? in_inputs : option == FLAG_INPUT;
    }
    while (!status && optind < argc)
        status = add_argument(&line->words, argv[optind++]);
    return status;
}

static enum exit_status run_verb(struct command_line *line, const struct verb *verb)
{
    size_t n_words = line->words.count - 1;
    if (n_words < verb->min_words)
        return command_fail(EXIT_USAGE, "%s needs the name of a model%s", verb->name,
                            verb->min_words > 1 ? ", and then images" : "");
    if (n_words > verb->max_words)
        return command_fail(EXIT_USAGE, "%s has no use for '%s'", verb->name,
                            line->words.items[verb->max_words + 1]);
    for (enum flag flag = FLAG_INPUT; flag < FLAG_END; flag++) {
        if (line->given_flags & ~verb->own_flags & BIT(flag))
            return command_fail(EXIT_USAGE, "%s has no use for --%s", verb->name, name_of(flag));
        if (verb->needed_flags & ~line->given_flags & BIT(flag))
            return command_fail(EXIT_USAGE, "%s needs --%s", verb->name, name_of(flag));
    }

    struct command *command = &line->command;
    command->model = n_words ? line->words.items[1] : NULL;
    if (n_words > 1)
        command->images = (struct arguments){line->words.items + 2, n_words - 1};
    command->wants_json = line->given_flags & BIT(FLAG_JSON);
    command->shares_memory = line->given_flags & BIT(FLAG_SHM);
    if (command->shares_memory && line->server && strncmp(line->server, "tcp:", 4) == 0)
        return command_fail(EXIT_USAGE, "--shm needs a Unix socket");
    command->client = inferd_client_new(line->server);
    if (!command->client)
        return command_fail_for_memory();
    enum exit_status status = command_set_key(command, line->key_file);
    return status ? status : verb->run(command);
}

static enum exit_status run(int argc, char **argv)
{
    SCOPED(command_line) line = {0};
    line.command = (struct command){
        .timeout_ms = DEFAULT_TIMEOUT_MS, .concurrency = 1, .seconds = DEFAULT_BENCH_SECONDS};
    enum exit_status status = parse(&line, argc, argv);
    if (status)
        return status;
    if (line.given_flags & (BIT(FLAG_HELP) | BIT(FLAG_VERSION))) {
        fputs(line.given_flags & BIT(FLAG_HELP) ? usage : "inferctl " PACKAGE_VERSION "\n", stdout);
        return EXIT_DONE;
    }
    if (line.words.count == 0) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(line.words.items[0], verbs[i].name) == 0)
            return run_verb(&line, &verbs[i]);
    return command_fail(EXIT_USAGE, "there is no command '%s'; try --help", line.words.items[0]);
}

int main(int argc, char **argv)
{
    enum exit_status status = run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail(EXIT_BAD_FILE, "cannot write to standard output: %m");
    return status;
}
