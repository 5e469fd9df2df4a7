#pragma once

#include <type_traits>

#include "fusile/support/detail/near_names.hpp"

// The optional members of users' types: patterns, operators, chips, adapters and backends. One that
// fusile would ignore stops the build, be it misspelt, private, not static or of the wrong type.
namespace fusile::detail {

/// Has the names of both. One that they share is ambiguous, whatever its kind or access in `T`.
template <class T, class Names>
struct Overlay : T, Names {};

}  // namespace fusile::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define FUSILE_AS_ENUMERATOR(name) name,
#define FUSILE_AS_OVERLAID(name) Both::name;
#define FUSILE_AS_VISIBLE(name) || requires { &T::name; }

/// Defines `Set::in<T>()`: whether `T` declares a name that the macro `LIST` gives. Nothing can
/// derive from a final class, so of that only the public members are seen.
#define FUSILE_NAME_SET(Set, LIST)                                         \
  struct Set {                                                             \
    struct Names {                                                         \
      enum : unsigned char { LIST(FUSILE_AS_ENUMERATOR) end_of_names };    \
    };                                                                     \
    template <class T>                                                     \
    static consteval bool in() {                                           \
      if constexpr (std::is_final_v<T>) {                                  \
        return requires { &T::end_of_names; } LIST(FUSILE_AS_VISIBLE);     \
      } else {                                                             \
        using Both = ::fusile::detail::Overlay<T, Names>;                  \
        return !requires { LIST(FUSILE_AS_OVERLAID) Both::end_of_names; }; \
      }                                                                    \
    }                                                                      \
  }

/// Defines `member_check`. Its `verify<T, Read>()` stops the build for a member that would be
/// ignored, where `Read` is whether fusile reads `T::member`; its `of` then gives `Read` back.
/// `Inherited` says that a base of fusile's declares the member. An alias may name a helper of it.
#define FUSILE_OPTIONAL_MEMBER(member, must_be)                                                 \
  struct member##_check {                                                                       \
    FUSILE_NAME_SET(Itself, FUSILE_NAME_##member);                                              \
    FUSILE_NAME_SET(Slips, FUSILE_SLIPS_OF_##member);                                           \
    FUSILE_NAME_SET(Aliases, FUSILE_ALIASES_OF_##member);                                       \
    template <class T, bool Read, bool Inherited = false>                                       \
    static constexpr void verify() {                                                            \
      static_assert(Read || Inherited || !Itself::in<T>(),                                      \
                    "fusile: `" #member "` would be ignored; it must be public, and " must_be); \
      static_assert(!Slips::in<T>() && (Read || !Aliases::in<T>()),                             \
                    "fusile: a member that is named almost like `" #member                      \
                    "` would be ignored; spell it so, or give it a name of its own");           \
    }                                                                                           \
    template <class T, bool Read>                                                               \
    static consteval bool of() {                                                                \
      verify<T, Read>();                                                                        \
      return Read;                                                                              \
    }                                                                                           \
  }

/// Whether `T::member` is public and static, and can be assigned to `destination`.
#define FUSILE_IS_READABLE(T, member, destination) \
  (                                                \
      requires { destination = T::member; } &&     \
      !requires { requires std::is_member_pointer_v<decltype(&T::member)>; })
// NOLINTEND(bugprone-macro-parentheses)
