/* What a daemon sends, as libinferd reads it. Three requests wait: a plain one, whose id is 1, a
 * stream with room for its output, whose id is 2, and one that detects. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/inferd.h"
#include "tests/fuzz/target.h"

FUZZ_MUTATOR(fuzz_mutate_words);

static struct sockaddr_un place = {AF_UNIX, "client-frames.sock"};

static int listen_once(void)
{
    static int listener = -1;
    if (listener < 0) {
        unlink(place.sun_path);
        listener = socket(AF_UNIX, SOCK_STREAM, 0);
        FUZZ_CHECK(bind(listener, (struct sockaddr *)&place, sizeof place) == 0);
        FUZZ_CHECK(listen(listener, 4) == 0);
    }
    return listener;
}

static void touch_result(const struct inferd_request *request)
{
    const struct inferd_tensor *output;
    fuzz_touch(inferd_request_error(request), strlen(inferd_request_error(request)));
    for (size_t i = 0; (output = inferd_request_output(request, i)); i++) {
        size_t size_bytes = inferd_type_size(inferd_tensor_type(output));
        for (int axis = 0; axis < inferd_tensor_rank(output); axis++)
            size_bytes *= (size_t)inferd_tensor_shape(output)[axis];
        FUZZ_CHECK(size_bytes == inferd_tensor_bytes(output));
        fuzz_touch(inferd_tensor_name(output), strlen(inferd_tensor_name(output)));
        fuzz_touch(inferd_tensor_data(output), size_bytes);
    }
    const struct inferd_finding *finding;
    for (size_t i = 0; (finding = inferd_request_finding(request, i)); i++) {
        fuzz_touch(inferd_finding_label(finding), strlen(inferd_finding_label(finding)));
        fuzz_touch(inferd_finding_box(finding), 4 * sizeof(float));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { N_REQUESTS = 3, ROOM_BYTES = 32, MAX_UNREAD_BYTES = 32 << 10 };
    static const float x[2][4];
    int listener = listen_once();
    void *room = malloc(ROOM_BYTES);
    struct inferd_client *client = inferd_client_new("unix:client-frames.sock");
    for (int i = 0; i < 2; i++) {
        struct inferd_request *request = inferd_request_new(client, "m");
        inferd_request_set_input(request, "x", INFERD_FP32, 2, (int64_t[]){2, 4}, x);
        inferd_request_set_option(request, INFERD_OPTION_STREAM, (uint64_t)i);
        if (i)
            inferd_request_set_output(request, "y", room, ROOM_BYTES);
        FUZZ_CHECK(inferd_request_submit(request, -1, 0) == INFERD_OK);
    }
    struct inferd_request *detection = inferd_request_new_detect(client, "m");
    inferd_request_set_image(detection, NULL, x, sizeof x);
    FUZZ_CHECK(inferd_request_submit(detection, -1, 0) == INFERD_OK);
    int peer = accept(listener, NULL, NULL);
    FUZZ_CHECK(send(peer, data, MIN(size, MAX_UNREAD_BYTES), MSG_NOSIGNAL) >= 0);
    shutdown(peer, SHUT_WR);

    for (int n_ended = 0; n_ended < N_REQUESTS;) {
        struct inferd_request *request = inferd_client_next(client, -1);
        FUZZ_CHECK(request);
        touch_result(request);
        n_ended += inferd_request_code(request) != INFERD_MORE;
    }
    inferd_client_free(client);
    close(peer);
    free(room);
    return 0;
}
