/* The tuner's decisions and its notes on disk, with candidates that only pretend. */
#include <filesystem>
#include <fstream>
#include <map>

#include "cuda/tuning/contest.h"
#include "tests/cuda/harness.h"

namespace files = std::filesystem;
using Names = std::vector<std::string>;

namespace
{

struct Pretender : candidate {
    std::string name;

    size_t workspace_bytes() const override
    {
        return 0;
    }

    bool launch(const layer &, void *, cudaStream_t, error *) const override
    {
        return true;
    }
};

struct Death {
};

verdict takes(double microseconds)
{
    return {verdict::AGREES, microseconds, ""};
}

/* One folder of notes, over the lives of several processes. */
struct Host {
    std::string folder = files::temp_directory_path() / "inferd-tuning-XXXXXX";
    std::map<std::string, verdict> verdicts;
    std::string key = "a layer", killer, missing, poisoned_by;
    size_t time_for = SIZE_MAX;
    Names tried, troubles;

    explicit Host(std::map<std::string, verdict> given) : verdicts(std::move(given))
    {
        EXPECT(mkdtemp(folder.data()));
    }

    ~Host()
    {
        files::remove_all(folder);
    }

    std::unique_ptr<candidate> build(const std::string &name) const
    {
        auto made = std::make_unique<Pretender>();
        made->name = name;
        return name == missing ? nullptr : std::move(made);
    }

    std::string tune()
    {
        tried = troubles = {};
        contest rules;
        rules.key = key;
        for (const auto &entry : verdicts)
            rules.offers.push_back({entry.first, [&] { return build(entry.first); }});
        rules.reference = {"plain", [&] { return build("plain"); }};
        rules.judge = [&](const candidate &entry) {
            tried.push_back(static_cast<const Pretender &>(entry).name);
            return tried.back() == killer ? throw Death{} : verdicts[tried.back()];
        };
        rules.is_out_of_time = [&] { return tried.size() >= time_for; };
        rules.report = [&](const std::string &line, bool is_trouble) {
            if (is_trouble)
                troubles.push_back(line);
        };
        contest_result result = hold_contest(rules, notebook(folder));
        poisoned_by = result.poisoned_by;
        return result.winner ? static_cast<Pretender &>(*result.winner).name : "";
    }
};

} // namespace

KERNEL_TEST(contest_picks_the_fastest_that_agrees_and_remembers_it)
{
    Host host({{"a", takes(9)},
               {"b", {verdict::DROPPED, 1, "wrong"}},
               {"c", takes(5)},
               {"d", takes(4.95)}});
    EXPECT(host.tune() == "c");
    EXPECT(host.troubles == Names{"b is dropped: wrong"});
    EXPECT(host.tune() == "c" && host.tried.empty());
    host.key = "the same layer on another GPU";
    EXPECT(host.tune() == "c" && host.tried.size() == 4);
    host.missing = "c";
    EXPECT(host.tune() == "d");
}

KERNEL_TEST(contest_skips_a_candidate_that_ended_the_process)
{
    Host host({{"a", takes(9)},
               {"b", takes(1)},
               {"c", {verdict::POISONED, 0, "illegal address"}},
               {"d", takes(5)}});
    host.killer = "b";
    try {
        host.tune();
    } catch (const Death &) {
    }
    EXPECT((host.tried == Names{"a", "b"}));
    EXPECT(host.tune().empty() && host.poisoned_by == "c: illegal address");
    EXPECT(host.tune() == "d" && (host.tried == Names{"a", "d"}) && host.troubles.size() == 2);
}

KERNEL_TEST(contest_never_leaves_a_layer_to_a_default_that_is_wrong)
{
    const verdict wrong = {verdict::DROPPED, 1, "wrong"};
    for (const verdict &other : {wrong, verdict{verdict::POSTPONED, 0, "no memory"}})
        EXPECT(Host({{"a", wrong}, {"b", other}}).tune() == "plain");
    Host host({{"a", wrong}, {"b", takes(9)}});
    host.time_for = 1;
    EXPECT(host.tune() == "plain");
    host.time_for = 2;
    EXPECT(host.tune() == "b");
}

KERNEL_TEST(contest_never_leaves_a_layer_to_a_default_that_ended_the_process)
{
    Host host({{"a", {verdict::POISONED, 0, "illegal address"}}, {"b", takes(9)}});
    EXPECT(host.tune().empty() && host.poisoned_by == "a: illegal address");
    host.time_for = 0;
    EXPECT(host.tune() == "plain");
    host.time_for = SIZE_MAX;
    host.missing = "b";
    EXPECT(host.tune() == "plain");
    host.missing = "";
    EXPECT(host.tune() == "b");
}

KERNEL_TEST(contest_stops_when_time_or_memory_runs_out)
{
    Host host({{"a", takes(9)}, {"b", {verdict::POSTPONED, 0, "no memory"}}, {"c", takes(1)}});
    host.time_for = 0;
    EXPECT(host.tune().empty() && files::is_empty(host.folder));
    host.time_for = 3;
    EXPECT(host.tune() == "a" && host.tried.size() == 2);
    host.verdicts["b"] = takes(5);
    host.time_for = 2;
    EXPECT(host.tune() == "b" && host.tried.size() == 2);
    host.time_for = 0;
    EXPECT(host.tune() == "b");
}

KERNEL_TEST(notebook_reads_only_whole_files_of_its_own_version)
{
    Host host({});
    notebook book(host.folder);
    EXPECT(book.write("key", {{"x", "y"}, "z"}));
    files::path file = *files::directory_iterator(host.folder);
    auto best_in = [&](const std::string &text) {
        std::ofstream(file) << text;
        return book.read("key").best;
    };
    const std::string whole = "inferd-tuning 1\nlayer key\nfatal x\nfatal y\nbest z\nend";
    EXPECT(files::file_size(file) == whole.size() + 1 && book.read("key").fatal.size() == 2);
    EXPECT(best_in(whole) == "z");
    EXPECT(best_in("\xef\xbb\xbfinferd-tuning 1\r\nlayer key\r\nbest z\r\nend\r\n") == "z");
    EXPECT(best_in("inferd-tuning 2\nlayer key\nbest z\nend\n").empty());
    EXPECT(best_in("inferd-tuning 1\nlayer key 2\nbest z\nend\n").empty());
    for (size_t length = 0; length < whole.size(); length++)
        EXPECT(best_in(whole.substr(0, length)).empty());
}

KERNEL_TEST(notebook_is_bounded_and_needs_no_disk)
{
    Host host({});
    for (const char *key : {"1", "2", "3"})
        EXPECT(notebook(host.folder).write(key, {}));
    std::ofstream(host.folder + "/other") << "not ours";
    notebook(host.folder, 1).read("1");
    EXPECT(std::distance(files::directory_iterator(host.folder), {}) == 2);
    for (const std::string &nowhere : {std::string(), host.folder + "/other/within"}) {
        EXPECT(!notebook(nowhere).write("1", {{}, "z"}));
        EXPECT(notebook(nowhere).read("1").best.empty());
    }
}
