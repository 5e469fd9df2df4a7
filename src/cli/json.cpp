#include "json.hpp"

#include <nlohmann/json.hpp>
#include <type_traits>

namespace fusile::cli {
namespace {

using Document = nlohmann::ordered_json;

Document document_of(const Json& json) {
  const auto convert = []<class T>(const T& value) {
    Document document;
    if constexpr (std::is_same_v<T, Json::Array>) {
      document = Document::array();
      for (const Json& element : value) document.push_back(document_of(element));
    } else if constexpr (std::is_same_v<T, Json::Object>) {
      document = Document::object();
      for (const auto& [key, member] : value) document[key] = document_of(member);
    } else {
      document = value;
    }
    return document;
  };
  return std::visit(convert, json.value);
}

}  // namespace

std::string to_text(const Json& json) {
  return document_of(json).dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace fusile::cli
