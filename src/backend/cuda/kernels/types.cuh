// What a GPU and the emulator have in common. No header is included, so NVRTC needs none.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i64 = long long;
struct Half { u16 bits; };
struct Brain { u16 bits; };

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define ROLLED _Pragma("unroll 1")

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class S> constexpr bool is_narrow = is_same<S, Half> || is_same<S, Brain>;
template <bool First, class A, class B> struct Choice { using type = A; };
template <class A, class B> struct Choice<false, A, B> { using type = B; };
template <bool First, class A, class B> using Either = typename Choice<First, A, B>::type;
// The type in which elements that are stored as S are worked on.
template <class S> using Wide = Either<is_narrow<S>, float, S>;
