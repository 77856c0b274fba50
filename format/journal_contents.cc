#include "format/journal_contents.h"

#include "format/journal_encoding.h"

namespace mpirr::format {
namespace {

// Far above what exec accepts in practice; bounds what a few hostile bytes can make a reader allocate.
constexpr uint64_t kMaxListLength = 1 << 20;

void encode_text_list(FieldEncoder& out, const std::vector<std::string>& list) {
  out.number(list.size());
  for (const std::string& text : list) out.text(text);
}

std::vector<std::string> decode_text_list(FieldDecoder& in) {
  std::vector<std::string> list;
  for (uint64_t left = in.number(kMaxListLength); left > 0; --left) list.emplace_back(in.text());
  return list;
}

}  // namespace

std::string encode(const ProcessImage& process) {
  FieldEncoder out;
  out.text(process.executable);
  encode_text_list(out, process.arguments);
  encode_text_list(out, process.environment);
  out.text(process.directory).number(process.pid).number(process.parent_pid).number(process.cpus.size());
  for (const uint32_t cpu : process.cpus) out.number(cpu);
  out.number(process.stack_limit).text(process.output);
  out.number(process.layout.stack_top).number(process.layout.stack_guard).text(process.layout.obstacle);
  out.number(process.shown_pid);
  return out.string();
}

ProcessImage decode_process_image(Bytes head) {
  FieldDecoder in(head);
  ProcessImage process;
  process.executable = in.text();
  process.arguments = decode_text_list(in);
  process.environment = decode_text_list(in);
  process.directory = in.text();
  process.pid = static_cast<uint32_t>(in.number(INT32_MAX));
  process.parent_pid = static_cast<uint32_t>(in.number(INT32_MAX));
  for (uint64_t left = in.number(kMaxListLength); left > 0; --left) {
    process.cpus.push_back(static_cast<uint32_t>(in.number(INT32_MAX)));
  }
  process.stack_limit = in.number();
  process.output = in.text();
  if (in.left() > 0) process.layout = {in.number(), in.number(), std::string(in.text())};  // Format 1 has none.
  if (in.left() > 0) process.shown_pid = static_cast<uint32_t>(in.number(INT32_MAX));
  return process;
}

std::string encode(const Module& module) {
  return FieldEncoder().text(module.path).number(module.load_address).text(module.build_id).string();
}

Module decode_module(Bytes head) {
  FieldDecoder in(head);
  Module module;
  module.path = in.text();
  module.load_address = in.number();
  module.build_id = in.text();
  return module;
}

std::string encode(const StoredFile& file) {
  FieldEncoder out;
  out.number(file.id).text(file.path).number(file.size).text(file.hash).number(static_cast<uint64_t>(file.kept));
  if (file.kept != StoredFile::Kept::kContents)
    out.number(static_cast<uint64_t>(file.need)).number(file.modified_ns).text(file.version);
  return out.string();
}

StoredFile decode_stored_file(Bytes head) {
  FieldDecoder in(head);
  StoredFile file;
  file.id = in.number();
  file.path = in.text();
  file.size = in.number();
  file.hash = in.text();
  file.kept = static_cast<StoredFile::Kept>(in.number(static_cast<uint64_t>(StoredFile::Kept::kSamples)));
  if (in.left() > 0) {
    file.need = static_cast<StoredFile::Need>(in.number(static_cast<uint64_t>(StoredFile::Need::kFresh)));
    file.modified_ns = in.number();
    file.version = in.text();
  }
  // The hash becomes a file name.
  if (file.hash.find_first_not_of("0123456789abcdef") != std::string::npos) throw Error("a file's hash is malformed");
  return file;
}

std::string encode(const CallPath& path) {
  FieldEncoder out;
  out.number(path.sites.size());
  for (const CallSite& site : path.sites) out.number(site.module).number(site.offset);
  for (const ScriptFrame& frame : path.script) out.text(frame.file).text(frame.function).number(frame.line);
  return out.string();
}

CallPath decode_call_path(Bytes head) {
  FieldDecoder in(head);
  CallPath path{std::vector<CallSite>(in.number(in.left()))};
  for (CallSite& site : path.sites) site = {static_cast<uint32_t>(in.number(kPathModule - 1)), in.number()};
  while (in.left() > 0) {
    path.script.push_back({std::string(in.text()), std::string(in.text()), static_cast<int>(in.number(INT32_MAX))});
  }
  if (path.sites.empty()) throw Error("a call path has no site");
  return path;
}

std::string encode(const Remark& remark) {
  FieldEncoder out;
  out.number(static_cast<uint64_t>(remark.kind)).number(remark.call).number(remark.site.module);
  return out.number(remark.site.offset).number(remark.number).text(remark.text).string();
}

Remark decode_remark(Bytes head) {
  FieldDecoder in(head);
  return {static_cast<Remark::Kind>(in.number(UINT8_MAX)),
          in.number(),
          {static_cast<uint32_t>(in.number(kMaxModules)), in.number()},
          in.number(),
          std::string(in.text())};
}

}  // namespace mpirr::format
