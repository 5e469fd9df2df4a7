/* Uses the C API's shared library. */
#include <fusile.h>

int main(void) {
  fusile_options* options;
  if (fusile_options_create(&options) != FUSILE_OK) return 1;
  const fusile_status status = fusile_options_set(options, "precision", "mixed_fp16");
  fusile_options_destroy(options);
  return status == FUSILE_OK ? 0 : 1;
}
