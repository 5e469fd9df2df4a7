#include "json.hpp"

#include <nlohmann/json.hpp>
#include <type_traits>

#include "fusile/support/error.hpp"

namespace fusile::detail {
namespace {

using Document = nlohmann::ordered_json;

Document document_of(const Json& json, bool shown) {
  const auto convert = [&]<class T>(const T& value) {
    Document document;
    if constexpr (std::is_same_v<T, Json::Array>) {
      document = Document::array();
      for (const Json& element : value) document.push_back(document_of(element, shown));
    } else if constexpr (std::is_same_v<T, Json::Object>) {
      document = Document::object();
      for (const auto& [key, member] : value) document[key] = document_of(member, shown);
    } else if constexpr (std::is_same_v<T, std::string>) {
      document = shown ? printable(value) : value;
    } else {
      document = value;
    }
    return document;
  };
  return std::visit(convert, json.value);
}

/// The library's own documents keep only the last of two members with one name.
class TreeBuilder final : public nlohmann::json_sax<Document> {
 public:
  Json take() { return std::move(std::get<Json::Array>(open_.back().value).front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(number_integer_t number) override { return add(number); }
  bool number_unsigned(number_unsigned_t number) override {
    return number > INT64_MAX ? add(static_cast<double>(number)) : add(number);
  }
  bool number_float(number_float_t number, const string_t& /*text*/) override {
    return add(number);
  }
  bool string(string_t& text) override { return add(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open(Json::Array()); }
  bool start_object(std::size_t /*size*/) override { return open(Json::Object()); }
  bool end_array() override { return end_object(); }
  bool end_object() override {
    Json done = std::move(open_.back());
    open_.pop_back();
    return add(std::move(done));
  }
  bool key(string_t& name) override {
    open_.back().set(name, nullptr);
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Document::exception& error) override {
    const std::string_view message = error.what();
    fail(ErrorKind::bad_file, "JSON", printable(message.substr(message.find(']') + 1, 300)));
  }

 private:
  bool open(Json nested) {
    if (open_.size() > 32) fail(ErrorKind::bad_file, "the JSON is nested more than 32 deep");
    open_.push_back(std::move(nested));
    return true;
  }

  bool add(Json json) {
    if (auto* members = std::get_if<Json::Object>(&open_.back().value)) {
      members->back().second = std::move(json);
    } else {
      open_.back().push(std::move(json));
    }
    return true;
  }

  std::vector<Json> open_ = std::vector<Json>(1, Json::Array());
};

}  // namespace

std::string to_text(const Json& json, int indent) {
  return document_of(json, false).dump(indent, ' ', false, Document::error_handler_t::replace);
}

std::string to_shown_text(const Json& json) {
  std::string text;
  for (const char letter : document_of(json, true).dump()) {
    if (letter == '<' || letter == '>' || letter == '&') {
      text += "\\u00" + hexadecimal(static_cast<unsigned char>(letter));
    } else {
      text += letter;
    }
  }
  return text;
}

Json parse_json(std::string_view text) {
  TreeBuilder builder;
  const bool strict = true;
  const bool ignore_comments = true;
  Document::sax_parse(text, &builder, Document::input_format_t::json, strict, ignore_comments);
  return builder.take();
}

}  // namespace fusile::detail
