// Checks a rapidcheck property on the same cases in every run.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cstdlib>
#include <sstream>

namespace mpirr {

// MPIRR_TEST_SEED chooses other cases.
template <typename Property>
void expect_property(int cases, Property property) {
  const char* seed = getenv("MPIRR_TEST_SEED");
  rc::detail::TestParams parameters;
  parameters.seed = seed != nullptr ? std::stoull(seed) : 20261;
  parameters.maxSuccess = cases;
  rc::detail::TestListenerAdapter silence;
  const auto result = rc::detail::checkProperty(rc::detail::toProperty(property), {}, parameters, silence);
  if (result.template is<rc::detail::SuccessResult>()) return;
  std::ostringstream text;
  rc::detail::printResultMessage(result, text);
  ADD_FAILURE() << text.str();
}

}  // namespace mpirr
