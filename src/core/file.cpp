#include "core/file.h"

#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "core/fail.h"

namespace rp {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with(int code, const fs::path& path) {
  throw std::system_error(code, std::generic_category(), path.string());
}

// A device or a pipe must be neither replaced nor waited for.
void require_regular_if_present(const fs::path& path) {
  const fs::file_status status = fs::status(path);
  if (fs::is_directory(status)) fail_with(EISDIR, path);
  if (fs::exists(status) && !fs::is_regular_file(status))
    fail<ValueError>("'", path.string(), "' is not a regular file");
}

}  // namespace

InputFile::InputFile(const fs::path& path) : path_(path) {
  require_regular_if_present(path);
  file_.reset(std::fopen(path.c_str(), "rb"));
  if (file_ == nullptr || fseeko(file_.get(), 0, SEEK_END) != 0) fail_with(errno, path);
  size_ = static_cast<std::uint64_t>(ftello(file_.get()));
  std::rewind(file_.get());
}

bool InputFile::read(void* bytes, std::size_t count) {
  if (count == 0 || std::fread(bytes, 1, count, file_.get()) == count) return true;
  if (std::ferror(file_.get()) != 0) fail_with(errno, path_);
  return false;
}

AtomicFile::AtomicFile(const fs::path& path) : path_(fs::weakly_canonical(fs::absolute(path))) {
  require_regular_if_present(path_);
  draft_ = path_.parent_path() / concat_text(".reprise-", getpid(), "-", std::random_device()(), ".tmp");
  file_.reset(std::fopen(draft_.c_str(), "wbx"));
  if (file_ == nullptr) fail_with(errno, path_);
  std::error_code ignored;  // Some file systems have no permissions.
  const fs::file_status before = fs::status(path_, ignored);
  if (fs::exists(before)) fs::permissions(draft_, before.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void AtomicFile::write(const void* bytes, std::size_t count) {
  if (count != 0 && std::fwrite(bytes, 1, count, file_.get()) != count) fail_with(errno, path_);
}

void AtomicFile::commit() {
  // The bytes must be on the disk before the name is, or a power cut could leave an empty file.
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) fail_with(errno, path_);
  if (std::fclose(file_.release()) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0) fail_with(errno, path_);
  draft_.clear();
}

}  // namespace rp
