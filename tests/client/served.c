#include "tests/client/served.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/blob.h"

static void link_model(const struct served *served, const char *file)
{
    char from[64], to[64];
    snprintf(from, sizeof from, "tests/client/%s", file);
    snprintf(to, sizeof to, "%s/%s", served->folder, file);
    char *target = realpath(from, NULL);
    ck_assert_msg(target && symlink(target, to) == 0, "%s is missing", from);
    free(target);
}

static void run_daemon(const struct served *served, int log_fd)
{
    char port[16];
    snprintf(port, sizeof port, "%d", served->port);
    const char *path = getenv("INFERD");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log_fd, STDERR_FILENO);
    execl(path ? path : "./inferd", "inferd", "--model-repository", served->folder,
          "--model-control-mode=explicit", "--load-model=*", "--threads=1", "--http-port=0",
          "--socket", served->unix_address + strlen("unix:"), "--socket-port", port, NULL);
    _exit(127);
}

static bool read_port_if_ready(struct served *served, const char *log_path)
{
    static const char announcement[] = "listening on tcp:127.0.0.1:";
    struct error err;
    OWNED(blob) *log = blob_read(log_path, &err);
    const char *text = log ? (const char *)log->bytes : "";
    ck_assert_msg(waitpid(served->pid, NULL, WNOHANG) == 0, "inferd ended: %.2000s", text);
    const char *found = strstr(text, announcement);
    if (!found || !strstr(text, "inferd: ready"))
        return false;
    served->port = (int)strtol(found + strlen(announcement), NULL, 10);
    return true;
}

void served_start(struct served *served)
{
    if (!served->folder[0]) {
        snprintf(served->folder, sizeof served->folder, "/tmp/inferd-test-XXXXXX");
        ck_assert(mkdtemp(served->folder));
        link_model(served, "swatches.onnx");
        link_model(served, "double.onnx");
        link_model(served, "endless.onnx");
        snprintf(served->unix_address, sizeof served->unix_address, "unix:%s/s", served->folder);
    }
    char log_path[64];
    snprintf(log_path, sizeof log_path, "%s/log", served->folder);
    int log_fd = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert(log_fd >= 0 && (served->pid = fork()) >= 0);
    if (served->pid == 0)
        run_daemon(served, log_fd);
    close(log_fd);
    while (!read_port_if_ready(served, log_path))
        usleep(1000);
    snprintf(served->tcp_address, sizeof served->tcp_address, "tcp:127.0.0.1:%d", served->port);
}

void served_kill(struct served *served)
{
    ck_assert(kill(served->pid, SIGKILL) == 0 && waitpid(served->pid, NULL, 0) == served->pid);
    served->pid = 0;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

void served_clear(struct served *served)
{
    int status = 0;
    if (served->pid > 0 && kill(served->pid, SIGTERM) == 0)
        waitpid(served->pid, &status, 0);
    ck_assert_msg(status == 0, "inferd ended with %#x; see %s/log", status, served->folder);
    nftw(served->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

struct inferd_client *served_client(const struct served *served, int round)
{
    return inferd_client_new(round % 2 ? served->tcp_address : served->unix_address);
}

void give_rows(struct inferd_request *request, float *x, size_t rows, float first)
{
    for (size_t i = 0; i < rows * 4; i++)
        x[i] = first + (float)i;
    int64_t shape[] = {(int64_t)rows, 4};
    ASSERT_CODE(inferd_request_set_input(request, "x", INFERD_FP32, 2, shape, x), 0, request);
}

void assert_doubled(const struct inferd_request *request, size_t rows, float first)
{
    const struct inferd_tensor *y = inferd_request_output(request, 0);
    ck_assert_msg(y, "%s", inferd_request_error(request));
    ck_assert(!inferd_request_output(request, 1));
    ck_assert_str_eq(inferd_tensor_name(y), "y");
    ck_assert(inferd_tensor_type(y) == INFERD_FP32 && inferd_tensor_rank(y) == 2);
    ck_assert(inferd_tensor_shape(y)[0] == (int64_t)rows && inferd_tensor_shape(y)[1] == 4);
    ck_assert_uint_eq(inferd_tensor_bytes(y), rows * 4 * sizeof(float));
    const float *elements = inferd_tensor_data(y);
    size_t n_right = 0;
    while (n_right < rows * 4 && elements[n_right] == 2 * (first + (float)n_right))
        n_right++;
    ck_assert_uint_eq(n_right, rows * 4);
}

struct inferd_request *hold_worker(struct inferd_client *client)
{
    static const float column[1024];
    struct inferd_request *request = inferd_request_new(client, "endless");
    inferd_request_set_input(request, "x", INFERD_FP32, 2, (int64_t[]){1024, 1}, column);
    ASSERT_CODE(inferd_request_submit(request, PATIENCE_MS, 0), INFERD_OK, request);
    for (bool runs = false; !runs; usleep(1000)) {
        struct inferd_status *status;
        ck_assert_int_eq(inferd_client_status(client, "endless", PATIENCE_MS, &status), INFERD_OK);
        runs = strstr(inferd_status_json(status), "\"running\":1");
        inferd_status_free(status);
    }
    return request;
}

size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    ck_assert(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
