#include "journal/mpi/objects/signatures.h"

#include <algorithm>
#include <map>
#include <string>

#include "format/type_signature.h"
#include "journal/core/runtime.h"
#include "journal/mpi/objects/recipe.h"

namespace mpirr::journal::mpi {
namespace {

using format::kBasicTypes;

// By name, since many of them are missing from one mpi.h or another. Empty if it is not known.
std::string basic_signature(std::string_view name) {
  if (name.starts_with('2')) return basic_signature(name.substr(1));
  const auto* basic = std::ranges::find(kBasicTypes.begin() + 1, kBasicTypes.end(), name, &format::BasicType::name);
  if (basic != kBasicTypes.end()) return {static_cast<char>(basic - kBasicTypes.begin())};
  const std::string first = name.ends_with("_INT") ? basic_signature(name.substr(0, name.size() - 4)) : "";
  return first.empty() ? "" : first + basic_signature("INT");
}

MPI_Count signature_size(std::string_view signature) {
  MPI_Count size = 0;
  for (const char basic : signature) size += kBasicTypes[basic].size;
  return size;
}

std::string named_signature(MPI_Datatype type) {
  std::array<char, MPI_MAX_OBJECT_NAME> room{};
  int length = 0;
  PMPI_Type_get_name(type, room.data(), &length);
  const std::string_view name = room.data();
  const std::string signature = name.starts_with("MPI_") ? basic_signature(name.substr(4)) : "";
  const int times = name.starts_with("MPI_2") ? 2 : 1;
  return signature_size(signature) * times == size_of_type(type) ? signature : "";
}

std::string find_signature(MPI_Datatype type, const Recipe& recipe) {
  if (recipe.parts.empty()) return recipe.combiner == MPI_COMBINER_NAMED ? named_signature(type) : "";
  std::vector<std::pair<std::string, MPI_Count>> runs;  // With their sizes in bytes.
  for (size_t i = 0; i < recipe.parts.size(); ++i) {
    MPI_Datatype part = recipe.parts[i];
    const Recipe made_by(part);
    // All but a structure are repetitions of their one part.
    const MPI_Count bytes = size_of_type(part) * (recipe.parts.size() > 1 ? recipe.argument(1 + i) : 1);
    std::string signature = find_signature(part, made_by);
    if (!made_by.parts.empty()) PMPI_Type_free(&part);
    if (bytes == 0) continue;
    if (runs.empty() || runs.back().first != signature) runs.emplace_back(std::move(signature), 0);
    runs.back().second += bytes;
  }
  if (runs.size() == 1) return runs[0].first;
  std::string whole;
  for (const auto& [signature, bytes] : runs) {
    if (signature.empty()) return "";
    for (MPI_Count left = bytes / signature_size(signature); left > 0; --left) {
      if ((whole += signature).size() > format::kLongestSignature) return "";
    }
  }
  return whole.substr(0, (whole + whole).find(whole, 1));
}

}  // namespace

[[gnu::noinline]] uint64_t learn_signature(Layout& layout) {
  const std::string signature = find_signature(layout.type, Recipe(layout.type));
  if (signature.size() <= 1) return layout.signature.emplace(signature[0]);
  static auto& numbers = *new std::map<std::string, uint64_t>;
  if (const auto known = numbers.find(signature); known != numbers.end())
    return layout.signature.emplace(known->second);
  const uint64_t number = format::kFirstMixedType + numbers.size();
  if (!remark(format::Remark::Kind::kType, number, signature)) return layout.signature.emplace(0);
  return layout.signature.emplace(numbers[signature] = number);
}

}  // namespace mpirr::journal::mpi
