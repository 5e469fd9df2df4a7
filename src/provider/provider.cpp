// The objects that ONNX Runtime asks a plug-in for: a factory, and a provider for each session.
#include <algorithm>
#include <cctype>
#include <map>
#include <memory>

#include "claims.hpp"
#include "fused_node.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "fusile/compile/toolchain.hpp"

namespace fusile::provider {
namespace {

using detail::ProviderDescription;

driver::WarningHandler writer_to(const OrtLogger* logger, OrtLoggingLevel level) {
  return [=](std::string_view message) {
    const Ort::Status ignored(Ort::GetApi().Logger_LogMessage(
        logger, level, detail::printable(message).c_str(), "fusile", 0, "provider"));
  };
}

/// The runtime keeps a provider's options among the session's, under its name in lower case.
driver::Request request_of(const ProviderDescription& description,
                           const OrtSessionOptions* options) {
  std::string prefix = detail::join_text("ep.", description.name, '.');
  for (char& letter : prefix) letter = static_cast<char>(std::tolower(letter));
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
  const auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  driver::Request request{.target = std::string(description.target)};
  for (const auto& [key, value] : std::map(entries.begin(), entries.end())) {
    if (key.starts_with(prefix)) set(request, key.substr(prefix.size()), value);
  }
  if (!request.ranges.empty() || !request.carried.empty()) {
    detail::fail(
        ErrorKind::bad_argument,
        "a provider takes any shape and returns every output, so it has no range or carry");
  }
  return request;
}

/// Before 1.27, a fused node is not given what its bodies read from outside, and the names of fused
/// nodes clash if they are claimed in two calls.
bool is_recent_release(std::string_view release) {
  const std::vector<std::string> parts = detail::split_list(release, ".");
  return parts.size() > 1 && (parts[0] != "1" || detail::parse_count(parts[1]) >= 27);
}

Extensions extensions_of(const ProviderDescription& description) {
  Extensions extensions;
  description.extend(extensions);
  return extensions;
}

class Provider : public OrtEp {
 public:
  Provider(const ProviderDescription& description, bool is_recent, const OrtSessionOptions* options,
           const OrtLogger* logger)
      : OrtEp{},
        name_(description.name),
        is_recent_(is_recent),
        settings_(request_of(description, options), writer_to(logger, ORT_LOGGING_LEVEL_WARNING),
                  extensions_of(description)),
        inform_(writer_to(logger, ORT_LOGGING_LEVEL_INFO)) {
    // All of a session's groups run on one set of threads.
    const Target& target = settings_.nearest_compilation().target;
    runner_for(target).share(target, settings_.executor);
    settings_.executor.weights = nullptr;

    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name_; };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
      *layout = OrtEpDataLayout_NCHW;
      return nullptr;
    };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), info); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, std::size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode**) noexcept {
      return status_of(
          [&] { static_cast<Provider*>(self)->compile({graphs, count}, nodes, compiled); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled,
                                 std::size_t count) noexcept {
      for (OrtNodeComputeInfo* node : std::span(compiled, count))
        delete static_cast<FusedNode*>(node);
    };
  }

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* info) const {
    if (has_compiled_ && !is_recent_) return;
    const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                       .drop_constant_initializers = true};
    for (const std::vector<const OrtNode*>& group :
         claim_nodes(graph, settings_, is_recent_, inform_)) {
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(info, group.data(),
                                                                          group.size(), &options));
    }
  }

  void compile(std::span<const OrtGraph* const> graphs, const OrtNode* const* nodes,
               OrtNodeComputeInfo** compiled) {
    has_compiled_ = true;
    std::vector<std::unique_ptr<FusedNode>> made;
    for (const OrtGraph* graph : graphs) {
      made.push_back(std::make_unique<FusedNode>(Ort::ConstGraph(graph),
                                                 Ort::ConstNode(nodes[made.size()]), settings_));
    }
    for (std::unique_ptr<FusedNode>& node : made) *compiled++ = node.release();
  }

  const char* name_;
  bool is_recent_;
  bool has_compiled_ = false;
  driver::Settings settings_;
  driver::WarningHandler inform_;
};

class Factory : public OrtEpFactory {
 public:
  Factory(const ProviderDescription& description, std::string_view release)
      : OrtEpFactory{}, description_(description), is_recent_(is_recent_release(release)) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->description_.name;
    };
    GetVendor = [](const OrtEpFactory*) noexcept { return "fusile"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return version; };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    GetSupportedDevices = offer_on_host;
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*,
                  const OrtKeyValuePairs* const*, std::size_t, const OrtSessionOptions* options,
                  const OrtLogger* logger, OrtEp** provider) noexcept {
      return status_of([&] {
        const auto& factory = *static_cast<Factory*>(self);
        *provider =
            std::make_unique<Provider>(factory.description_, factory.is_recent_, options, logger)
                .release();
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
  }

 private:
  /// Whatever the target, tensors come and go in the host's memory.
  static OrtStatus* offer_on_host(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                  std::size_t device_count, OrtEpDevice** offers, std::size_t room,
                                  std::size_t* count) noexcept {
    *count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, room == 0 ? 0 : device_count)) {
      if (Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
      OrtStatus* failure = Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offers);
      *count = failure == nullptr ? 1 : 0;
      return failure;
    }
    return nullptr;
  }

  ProviderDescription description_;
  bool is_recent_;
};

}  // namespace
}  // namespace fusile::provider

void* fusile::detail::create_provider(const ProviderDescription& description, const void* api_base,
                                      void** factories, std::size_t room,
                                      std::size_t* count) noexcept {
  const auto* base = static_cast<const OrtApiBase*>(api_base);
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "this provider needs a later ONNX Runtime");
  Ort::InitApi(api);
  return provider::status_of([&] {
    if (room == 0) fail(ErrorKind::bad_argument, "there is no room for a factory");
    OrtEpFactory* factory =
        std::make_unique<provider::Factory>(description, base->GetVersionString()).release();
    *factories = factory;
    *count = 1;
  });
}

void fusile::detail::release_provider(void* factory) noexcept {
  delete static_cast<provider::Factory*>(static_cast<OrtEpFactory*>(factory));
}
