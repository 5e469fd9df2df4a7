/* The C API: deploys a model through a program file, and runs two single operators on a stream.
 *
 *     example_c MODEL.onnx PLUGIN.so PROGRAM.fusile
 *
 * The model here is y = Relu(x @ w), with x of [batch, 4] and y of [batch, 2]. */
#include <fusile.h>
#include <stdio.h>
#include <stdlib.h>

static void check(fusile_status status) {
  if (status == FUSILE_OK) return;
  fprintf(stderr, "fusile: %s\n", fusile_last_error());
  exit(2);
}

static void compile_to_file(const fusile_context* context, const char* onnx, const char* path) {
  fusile_model* model;
  fusile_options* options;
  fusile_program* program;
  check(fusile_model_open(context, onnx, &model));
  check(fusile_options_create(&options));
  check(fusile_options_set(options, "target", "cpu"));
  check(fusile_options_bind_dim(options, "batch", 1));
  check(fusile_program_compile(model, options, &program));
  check(fusile_program_save(program, path));
  fusile_program_destroy(program);
  fusile_options_destroy(options);
  fusile_model_destroy(model);
}

static void run_file(const fusile_context* context, const char* path, float x[4], float y[2]) {
  fusile_program* program;
  fusile_session* session;
  fusile_tensor input;
  fusile_tensor output;
  const char* name;
  check(fusile_program_open(context, path, &program));
  check(fusile_program_input(program, 0, &name, &input));
  check(fusile_program_output(program, 0, &name, &output));
  input.data = x;
  output.data = y;
  check(fusile_session_create(program, NULL, &session));
  check(fusile_session_run(session, &input, 1, &output, 1));
  fusile_session_destroy(session);
  fusile_program_destroy(program);
}

/* y = (y + y)^3 / 2, in place. */
static void run_operators(const fusile_context* context, float y[2]) {
  const int64_t extents[] = {2};
  const fusile_tensor tensor = {y, FUSILE_FLOAT32, 1, extents};
  const fusile_tensor twice[] = {tensor, tensor};
  fusile_compiler* compiler;
  fusile_stream* stream;
  fusile_node* add;
  fusile_node* cube;
  check(fusile_compiler_create(context, NULL, &compiler));
  check(fusile_stream_create(&stream));
  check(fusile_node_create("Add", &add));
  check(fusile_node_create("example::Cube", &cube));
  check(fusile_node_set_real(cube, "scale", 0.5));
  check(fusile_compiler_execute(compiler, stream, add, twice, 2, &tensor, 1));
  check(fusile_compiler_execute(compiler, stream, cube, &tensor, 1, &tensor, 1));
  check(fusile_stream_wait(stream));
  fusile_node_destroy(cube);
  fusile_node_destroy(add);
  fusile_stream_destroy(stream);
  fusile_compiler_destroy(compiler);
}

int main(int count, char** arguments) {
  float x[4] = {1, 4, 2, 3};
  float y[2];
  fusile_context* context;
  if (count != 4) {
    fprintf(stderr, "usage: %s MODEL.onnx PLUGIN.so PROGRAM.fusile\n", arguments[0]);
    return 2;
  }
  check(fusile_context_create(&context));
  check(fusile_context_load_plugin(context, arguments[2]));
  compile_to_file(context, arguments[1], arguments[3]);
  run_file(context, arguments[3], x, y);
  run_operators(context, y);
  fusile_context_destroy(context);
  printf("fusile %s gives %g and %g\n", fusile_version(), y[0], y[1]);
  return y[0] == 108 && y[1] == 4 ? 0 : 1;
}
