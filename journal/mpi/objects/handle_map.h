// Objects by their MPI handles. Both the map and the counts of references rely on the state's lock.
#pragma once

#include <array>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <unordered_map>

#include "journal/mpi/library.h"

namespace mpirr::journal::mpi {

template <typename T>
using Counted = boost::intrusive_ref_counter<T, boost::thread_unsafe_counter>;

template <typename T>
using Shared = boost::intrusive_ptr<T>;

// A program uses few handles at a time, so nearly every look-up ends in a small cache.
template <typename T>
class HandleMap {
 public:
  // Null if there is none.
  T* find(HandleKey key) {
    Cached& cached = cache_for(key);
    if (cached.key != key || cached.object == nullptr) cached = {key, look_up(key)};
    return cached.object;
  }

  T& put(HandleKey key, Shared<T> object) {
    cache_for(key) = {};
    return *(all_[key] = std::move(object));
  }

  void erase(HandleKey key) {
    cache_for(key) = {};
    // An object's destructor may call back here.
    const auto removed = all_.extract(key);
  }

  [[nodiscard]] const std::unordered_map<HandleKey, Shared<T>>& all() const { return all_; }

 private:
  struct Cached {
    HandleKey key = 0;
    T* object = nullptr;
  };
  static constexpr int kCacheBits = 6;

  [[gnu::noinline]] T* look_up(HandleKey key) const {
    const auto found = all_.find(key);
    return found == all_.end() ? nullptr : found->second.get();
  }

  Cached& cache_for(HandleKey key) { return cache_[key * 0x9e3779b97f4a7c15 >> (64 - kCacheBits)]; }

  std::unordered_map<HandleKey, Shared<T>> all_;
  std::array<Cached, 1 << kCacheBits> cache_{};
};

}  // namespace mpirr::journal::mpi
