#include "journal/memory/zone.h"

#include <sys/mman.h>

#include <boost/icl/interval_set.hpp>
#include <boost/range/iterator_range_core.hpp>
#include <mutex>

namespace mpirr::journal {

struct Zone::Holes : boost::icl::interval_set<uintptr_t> {
  static interval_type pages_of(Span span) { return {span.begin, round_up(span.end(), kPageSize)}; }
};

void Zone::open(Span whole) {
  holes_ = new Holes;
  holes_->add(Holes::pages_of(whole));
  whole_ = whole;
}

Span Zone::take(size_t size) {
  if (size == 0 || size > whole_.size) return {};
  size = round_up(size, kPageSize);
  const std::lock_guard lock(mutex_);
  for (const auto& hole : boost::make_iterator_range(holes_->rbegin(), holes_->rend())) {
    if (hole.upper() - hole.lower() < size) continue;
    const Span place{hole.upper() - size, size};
    holes_->subtract(Holes::pages_of(place));
    return place;
  }
  return {};
}

void Zone::take(Span span) {
  if (!holds(span.pointer())) return;
  const std::lock_guard lock(mutex_);
  holes_->subtract(Holes::pages_of(span));
}

void Zone::give_back(Span span) {
  if (!holds(span.pointer()) || span.end() > whole_.end()) return;
  const std::lock_guard lock(mutex_);
  holes_->add(Holes::pages_of(span));
}

void* Zone::map(size_t size) {
  const Span place = take(size);
  if (place.size == 0) return nullptr;
  void* const pages = mmap(place.pointer(), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == place.pointer()) return pages;
  pages == MAP_FAILED ? give_back(place) : static_cast<void>(munmap(pages, size));
  return nullptr;
}

}  // namespace mpirr::journal
