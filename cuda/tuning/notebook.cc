#include "cuda/tuning/notebook.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace files = std::filesystem;

namespace
{

const char HEADING[] = "inferd-tuning 1", EXTENSION[] = ".tuning";
constexpr size_t LARGEST_FILE_BYTES = 8192;

void remove_oldest(const std::string &folder, size_t most)
{
    std::error_code failure, ignored;
    std::vector<std::pair<files::file_time_type, files::path>> found;
    for (files::directory_iterator entry(folder, failure), end; !failure && entry != end;
         entry.increment(failure))
        if (entry->path().extension() == EXTENSION)
            found.emplace_back(entry->last_write_time(ignored), entry->path());
    std::sort(found.begin(), found.end());
    for (size_t i = 0; i + most < found.size(); i++)
        files::remove(found[i].second, ignored);
}

/* An editor may have added a byte order mark, or carriage returns. */
std::string read_text(const std::string &path)
{
    std::error_code ignored;
    if (!files::is_regular_file(path, ignored))
        return "";
    std::string text(LARGEST_FILE_BYTES, '\0');
    std::ifstream file(path);
    text.resize(file.read(text.data(), (std::streamsize)text.size()).gcount());
    text.erase(std::remove(text.begin(), text.end(), '\r'), text.end());
    return text.rfind("\xef\xbb\xbf", 0) == 0 ? text.substr(3) : text;
}

std::string opening_lines(const std::string &key)
{
    return std::string(HEADING) + "\nlayer " + key + "\n";
}

} // namespace

notebook::notebook(std::string path, size_t most_layers) : folder(std::move(path))
{
    std::error_code ignored;
    files::create_directories(folder, ignored);
    remove_oldest(folder, most_layers);
}

std::string notebook::path_of(const std::string &key) const
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (unsigned char byte : key)
        hash = (hash ^ byte) * 0x100000001b3;
    char name[20];
    snprintf(name, sizeof name, "/%016" PRIx64, hash);
    return folder + name + EXTENSION;
}

layer_notes notebook::read(const std::string &key) const
{
    std::string text = folder.empty() ? "" : read_text(path_of(key)), opening = opening_lines(key);
    if (text.rfind(opening, 0) != 0)
        return {};
    std::istringstream rest(text.substr(opening.size()));
    layer_notes notes;
    for (std::string word, name; rest >> word;) {
        if (word == "end")
            return notes;
        rest >> name;
        if (word == "best")
            notes.best = name;
        else if (word == "fatal")
            notes.fatal.insert(name);
        else
            break;
    }
    return {};
}

bool notebook::write(const std::string &key, const layer_notes &notes) const
{
    if (folder.empty())
        return false;
    std::string text = opening_lines(key);
    for (const std::string &name : notes.fatal)
        text += "fatal " + name + "\n";
    if (!notes.best.empty())
        text += "best " + notes.best + "\n";
    text += "end\n";

    std::string path = path_of(key), draft = path + ".XXXXXX";
    int file = mkstemp(draft.data());
    if (file < 0)
        return false;
    bool is_whole = ::write(file, text.data(), text.size()) == (ssize_t)text.size();
    if (close(file) == 0 && is_whole && rename(draft.c_str(), path.c_str()) == 0)
        return true;
    unlink(draft.c_str());
    return false;
}

std::string default_notebook_folder()
{
    if (const char *chosen = getenv("INFERD_CUDA_CACHE"))
        return chosen;
    const std::pair<const char *, const char *> places[] = {{"CACHE_DIRECTORY", "/cuda"},
                                                            {"XDG_CACHE_HOME", "/inferd/cuda"},
                                                            {"HOME", "/.cache/inferd/cuda"}};
    for (const auto &[variable, within] : places) {
        const char *value = getenv(variable);
        std::string list = value ? value : ""; /* systemd may name several */
        if (!list.empty() && list[0] == '/')
            return list.substr(0, list.find(':')) + within;
    }
    return "";
}
