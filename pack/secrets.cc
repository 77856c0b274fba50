#include "pack/secrets.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/text.h"

namespace mpirr::pack {
namespace {

// These end a word, as in PGPASSWORD.
constexpr std::array<std::string_view, 12> kSecretEndings = {"TOKEN",  "SECRET",     "SECRETS",    "PASSWORD",
                                                             "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
                                                             "COOKIE", "APIKEY",     "ACCESSKEY",  "AUTHORIZATION"};
constexpr std::array<std::string_view, 5> kSecretWords = {"KEY", "PASS", "AUTH", "PAT", "JWT"};

bool names_secret(std::string name) {
  for (char& c : name) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    if (c < 'A' || c > 'Z') c = '_';
  }
  return name.ends_with("_PWD") || std::ranges::any_of(split(name, '_'), [](std::string_view word) {
           return std::ranges::count(kSecretWords, word) > 0 ||
                  std::ranges::any_of(kSecretEndings, [&](std::string_view ending) { return word.ends_with(ending); });
         });
}

// As in scheme://user:password@host, or scheme://token@host.
bool holds_login(std::string_view value) {
  for (size_t scheme = 0; (scheme = value.find("://")) != std::string_view::npos;) {
    value.remove_prefix(scheme + 3);
    if (contains(value.substr(0, value.find_first_of("/ ")), "@")) return true;
  }
  return false;
}

}  // namespace

bool looks_secret(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  const std::string_view value = entry.substr(name.size());
  return names_secret(std::string(name)) || holds_login(value) || contains(value, "PRIVATE KEY-----");
}

}  // namespace mpirr::pack
