/* cuda/tuning/notebook.h: what tuning has learnt of each layer, kept on disk.
 *
 * A layer has one small file, named by a hash of its key and replaced whole:
 *
 *     inferd-tuning 1
 *     layer KEY
 *     fatal NAME      for each candidate whose trial began and never ended
 *     best NAME       once it is tuned
 *     end
 *
 * A file of another version or key, or a damaged one, counts as absent. */
#pragma once
#include <set>
#include <string>

struct layer_notes {
    std::set<std::string> fatal;
    std::string best;
};

class notebook
{
  public:
    /* Makes the folder, and removes the oldest files beyond `most_layers`. An empty name, or a
     * folder that cannot be written, gives a notebook that forgets. */
    explicit notebook(std::string path, size_t most_layers = 8192);
    layer_notes read(const std::string &key) const;
    bool write(const std::string &key, const layer_notes &notes) const;

  private:
    std::string path_of(const std::string &key) const;

    std::string folder;
};

/* $INFERD_CUDA_CACHE, else systemd's cache folder for the service, else the user's. */
std::string default_notebook_folder();
