# What supervisors and the library both need.
mpirr_library(journal_control USES mpirr_format)

# mpirr_rank_code(TARGET): code that runs inside a rank, so it is optimised in every build and needs no libfmt.
function(mpirr_rank_code target)
  target_compile_options(${target} PRIVATE -O2 -fno-semantic-interposition -ffunction-sections -fdata-sections -U_FORTIFY_SOURCE)
  target_link_libraries(${target} PRIVATE fmt::fmt-header-only)
endfunction()

# mpirr_rank_library(TARGET): a library that is loaded into a rank. It brings a private C++ library, since the rank's
# may be older or absent. The unwinder stays shared: with two of them, pthread_cancel aborts.
function(mpirr_rank_library target)
  mpirr_rank_code(${target})
  mpirr_part(${target})
  target_link_libraries(${target} PRIVATE mpirr_journal_support ${CMAKE_DL_LIBS} Threads::Threads)
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL,--gc-sections,--as-needed
                      LINKER:--version-script,${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
endfunction()

# The parts of base/ and format/ that a rank needs.
file(GLOB support CONFIGURE_DEPENDS *.cc ../format/*.cc)
list(FILTER support EXCLUDE REGEX "format/(call_|journal_seal)")
add_library(mpirr_journal_support STATIC ${support} ../base/ending.cc ../base/environment.cc ../base/error.cc ../base/fd.cc ../base/text.cc
            ../base/x86.cc)
target_include_directories(mpirr_journal_support PRIVATE ${xxhash_INCLUDE_DIRS})
target_link_libraries(mpirr_journal_support PRIVATE Boost::headers)
mpirr_rank_code(mpirr_journal_support)
target_compile_options(mpirr_journal_support PRIVATE -fno-plt)

file(GLOB sources CONFIGURE_DEPENDS chaos/*.cc core/*.cc cycles/*.cc inputs/*.cc memory/*.cc signals/*.cc stacks/*.cc)
add_library(mpirr_journal SHARED ${sources} ../format/call_codec.cc ../format/call_record.cc)
mpirr_rank_library(mpirr_journal)
target_link_libraries(mpirr_journal PRIVATE Boost::headers)
target_compile_options(mpirr_journal PRIVATE -fno-plt)
# muldefs: libstdc++.a brings its own copy of a function of std::random_device that we interpose. Ours comes first.
target_link_options(mpirr_journal PRIVATE LINKER:-z,defs,-z,now,-z,muldefs)

add_subdirectory(mpi)
