#include <gmock/gmock.h>

#include <csignal>

#include "base/process.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "tests/unit/expect_error.h"

namespace mpirr {
namespace {

using namespace std::chrono_literals;

TEST(Quantities, DurationsAreReadAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, std::chrono::milliseconds>> cases{
      {"90", 90s},   {"90s", 90s},      {" 90 S ", 90s},     {"1.5h", 90min},  {"01:30:00", 90min},
      {"1:30", 90s}, {"1h 30m", 90min}, {"2 minutes", 120s}, {"500ms", 500ms}, {"1-02:00:00", 26h}};
  for (const auto& [text, duration] : cases) EXPECT_EQ(parse_duration(text), duration) << text;
  for (const char* text : {"", "0", "-5s", "1h30", "1,5h", "1:60", "1::2", "1-2:3", "soon", "inf", "nan", "1e99"}) {
    EXPECT_THAT([&] { parse_duration(text); }, fails_with("write it like 90s")) << text;
  }
}

TEST(Quantities, SizesAreReadAsPeopleTypeThem) {
  for (const char* text : {"2G", "2GiB", "2 gb", "2048M", "2147483648", "2.0g"}) {
    EXPECT_EQ(parse_size(text), uint64_t{2} << 30U) << text;
  }
  for (const char* text : {"", "0", "-1G", "2X", "G", "2,5G", "99999999T"}) {
    EXPECT_THAT([&] { parse_size(text); }, fails_with("write it like 500M")) << text;
  }
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16.0 EiB");
}

TEST(RankList, IsReadAsPeopleTypeItAndFoldedBack) {
  for (const char* text : {"0,2-5", " 0 , 2 - 5 ", "0 2-5", "5,4,2-4,0,", "0,2\u20135"}) {
    EXPECT_EQ(name_ranks(parse_rank_list(text)), "ranks 0,2-5") << text;
  }
  for (const char* text : {"", "-1", "5-2", "1-", "1,,2", "one", "0-99999999999"}) {
    EXPECT_THAT([&] { parse_rank_list(text); }, fails_with("write it like 0,2-5")) << text;
  }
  EXPECT_THAT([] { parse_rank("0,1"); }, fails_with("give one number"));
}

TEST(Text, QuotedWordsComeBackFromAShellUnchanged) {
  for (const std::string word :
       {"plain", "", "a b", "it's", "$(date) `x` \\ \"", "tab\tand\n'line\\", "\xff", "größe"}) {
    const Captured echo = run_captured({.arguments = {"bash", "-c", "printf %s " + shell_quote(word)}}, 60s);
    EXPECT_EQ(echo.output, word);
    EXPECT_EQ(printable(shell_quote(word)), shell_quote(word));
  }
}

TEST(Text, PrintableTextCannotSteerATerminal) {
  EXPECT_EQ(printable("größe\x1b[2J\n\xc2\x9b\xed\xa0\x80"), "größe\\x1b[2J\\n\\xc2\\x9b\\xed\\xa0\\x80");
}

TEST(Process, ReportsEndingsAndFailedExecs) {
  EXPECT_EQ(Process({.arguments = {"sh", "-c", "exit 3"}}).wait().status(), 3);
  EXPECT_EQ(Process({.arguments = {"sh", "-c", "kill -TERM $$"}}).wait().describe(), "SIGTERM");
  EXPECT_THAT([] { Process({.arguments = {"/no/such"}}).wait(); }, fails_with("cannot run /no/such: no such file"));
  EXPECT_FALSE(run_captured({.arguments = {"sleep", "600"}}, 10ms).ending);
}

}  // namespace
}  // namespace mpirr
