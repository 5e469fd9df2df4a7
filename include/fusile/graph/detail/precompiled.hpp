#pragma once

// Graphs and patterns are header-only. A file that links fusile's library need not compile their
// larger functions again, and is told so by FUSILE_PRECOMPILED_ENGINE, which the library's packages
// define. Files with and without it can be linked together.
#ifdef FUSILE_DEFINES_ENGINE
#define FUSILE_ENGINE_INLINE
#else
#define FUSILE_ENGINE_INLINE inline
#endif
