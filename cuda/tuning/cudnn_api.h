/* cuda/tuning/cudnn_api.h: cuDNN's backend functions, and its descriptors with an owner. */
#pragma once
#include <cudnn.h>

#include <algorithm>
#include <vector>

#include "cuda/tuning/library.h"

namespace cudnn_api
{

struct functions : function_table {
    using function_table::function_table;
    LIBRARY_FUNCTION(cudnnBackendCreateDescriptor);
    LIBRARY_FUNCTION(cudnnBackendDestroyDescriptor);
    LIBRARY_FUNCTION(cudnnBackendExecute);
    LIBRARY_FUNCTION(cudnnBackendFinalize);
    LIBRARY_FUNCTION(cudnnBackendGetAttribute);
    LIBRARY_FUNCTION(cudnnBackendSetAttribute);
    LIBRARY_FUNCTION(cudnnCreate);
    LIBRARY_FUNCTION(cudnnGetErrorString);
    LIBRARY_FUNCTION(cudnnGetVersion);
    LIBRARY_FUNCTION(cudnnSetStream);
};

inline const functions &api()
{
    static const functions table("libcudnn.so." + std::to_string(CUDNN_MAJOR));
    return table;
}

using descriptor = cudnnBackendDescriptor_t;

/* Newer versions prefer a description of the GPU, which older ones do not know. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr auto HANDLE_OF_GRAPH = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
constexpr auto HANDLE_OF_PLAN = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    const void *values;
    size_t count = 1;
};

/* Owns descriptors that refer to each other. After one failure it does nothing more, so that a
 * whole graph can be written down before `status` is looked at. */
class descriptors
{
    std::vector<descriptor> owned;

  public:
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;

    descriptors() = default;
    descriptors(const descriptors &) = delete;

    ~descriptors()
    {
        for (; !owned.empty(); owned.pop_back())
            api().cudnnBackendDestroyDescriptor(owned.back());
    }

    descriptor blank(cudnnBackendDescriptorType_t type)
    {
        descriptor made = nullptr;
        if (!status && !(status = api().cudnnBackendCreateDescriptor(type, &made)))
            owned.push_back(made);
        return made;
    }

    /* An attribute without values is left out. */
    descriptor make(cudnnBackendDescriptorType_t type, std::initializer_list<attribute> attributes)
    {
        descriptor made = blank(type);
        for (const attribute &each : attributes)
            if (!status && each.values)
                status = api().cudnnBackendSetAttribute(made, each.name, each.type,
                                                        (int64_t)each.count, each.values);
        if (!status)
            status = api().cudnnBackendFinalize(made);
        return made;
    }

    /* Gives how many of the values it filled. */
    template <class T>
    size_t get(descriptor from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               T *values, size_t room = 1)
    {
        int64_t count = 0;
        if (!status)
            status =
                api().cudnnBackendGetAttribute(from, name, type, (int64_t)room, &count, values);
        return status ? 0 : std::min((size_t)count, room);
    }
};

} // namespace cudnn_api
