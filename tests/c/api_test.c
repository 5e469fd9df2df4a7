/* The C API from C:  test_c MODEL.onnx PLUGIN.so */
#define _XOPEN_SOURCE 700
#include <ftw.h>
#include <fusile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;

static void expect(int holds, const char* what, int line) {
  if (holds) return;
  ++failures;
  fprintf(stderr, "line %d: %s\n  last error: %s\n", line, what, fusile_last_error());
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define SUCCEEDS(call) expect((call) == FUSILE_OK, #call, __LINE__)
#define FAILS(call, status, text) \
  expect((call) == (status) && strstr(fusile_last_error(), text) != NULL, #call, __LINE__)
#define REFUSES_NULL(call) FAILS(call, FUSILE_BAD_ARGUMENT, "is null")
#define REFUSES(call) expect(is_refusal(call), #call, __LINE__)

/* One of fusile's own errors, as opposed to an exception that escaped from the library below. */
static int is_refusal(fusile_status status) {
  return status != FUSILE_OK && status != FUSILE_OTHER_ERROR;
}

static const char* in_folder(const char* folder, const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

/* The model gives Relu(x0 + x2) and Relu(x1 - x3) for each row. */
static fusile_status run_rows(fusile_session* session, int64_t rows) {
  float x[8 * 4];
  float y[8 * 2] = {0};
  const int64_t extents[] = {rows, 4};
  const fusile_tensor input = {x, FUSILE_FLOAT32, 2, extents};
  fusile_tensor output = {y, FUSILE_ABSENT, 0, NULL};
  for (int index = 0; index < 8 * 4; ++index) x[index] = (float)index;
  const fusile_status status = fusile_session_output_types(session, &input, 1, &output, 1);
  if (status != FUSILE_OK) return status;
  EXPECT(output.dtype == FUSILE_FLOAT32 && output.rank == 2 && output.extents[0] == rows);
  SUCCEEDS(fusile_session_run(session, &input, 1, &output, 1));
  for (int row = 0; row < rows; ++row)
    EXPECT(y[2 * row] == (float)(8 * row + 2) && y[2 * row + 1] == 0);
  FAILS(fusile_session_run(session, &input, 1, &input, 1), FUSILE_BAD_ARGUMENT, "output y must be");
  FAILS(fusile_session_run(session, &input, 1, NULL, 0), FUSILE_BAD_ARGUMENT, "1 outputs, not 0");
  output.data = NULL;
  EXPECT(fusile_session_run(session, &input, 1, &output, 1) == FUSILE_BAD_ARGUMENT);
  return FUSILE_OK;
}

static void test_options(void) {
  fusile_options* options;
  const char* value = "";
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(fusile_options_set(options, "ACL_PRECISION_MODE", "force_fp16"));
  SUCCEEDS(fusile_options_get(options, "precision", &value));
  EXPECT(strcmp(value, "force_fp16") == 0);
  FAILS(fusile_options_set(options, "precison", "keep"), FUSILE_BAD_ARGUMENT, "precision");
  FAILS(fusile_options_set(options, "target", "gpu"), FUSILE_BAD_ARGUMENT, "no target gpu");
  FAILS(fusile_options_set(options, "threads", "-1"), FUSILE_BAD_ARGUMENT, "must be a count");
  FAILS(fusile_options_set_range(options, "batch", 4, 2), FUSILE_BAD_ARGUMENT, "from 4 to 2");
  REFUSES_NULL(fusile_options_set(options, NULL, ""));
  REFUSES_NULL(fusile_options_get(options, "threads", NULL));
  REFUSES_NULL(fusile_options_bind_input(options, "x", NULL));
  fusile_options_destroy(options);
}

static void test_ranges(const fusile_context* context, const fusile_model* model,
                        const char* target, const char* file) {
  fusile_options* options;
  fusile_program* program;
  fusile_session* session;
  fusile_tensor type = {0};
  const char* name = "";
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(fusile_options_set(options, "target", target));
  FAILS(fusile_program_compile(model, options, &program), FUSILE_BAD_ARGUMENT, "batch");
  EXPECT(program == NULL);
  SUCCEEDS(fusile_options_set_range(options, "batch", 1, 4));
  SUCCEEDS(fusile_program_compile(model, options, &program));
  SUCCEEDS(fusile_program_input(program, 0, &name, &type));
  EXPECT(strcmp(name, "x") == 0 && type.rank == 2 && type.extents[0] == -1 && type.extents[1] == 4);
  FAILS(fusile_program_output(program, 1, &name, &type), FUSILE_BAD_ARGUMENT, "index 1");
  SUCCEEDS(fusile_program_save(program, file));
  SUCCEEDS(fusile_program_target(program, &name));
  EXPECT(strcmp(name, target) == 0);
  for (int reopened = 0; reopened < 2; ++reopened) {
    if (reopened) SUCCEEDS(fusile_program_open(context, file, &program));
    SUCCEEDS(fusile_session_create(program, NULL, &session));
    fusile_program_destroy(program);
    SUCCEEDS(run_rows(session, 1));
    SUCCEEDS(run_rows(session, 4));
    FAILS(run_rows(session, 5), FUSILE_BAD_ARGUMENT, "batch");
    fusile_session_destroy(session);
  }
  fusile_options_destroy(options);
}

static size_t read_file(const char* path, char* bytes, size_t room) {
  FILE* file = fopen(path, "rb");
  const size_t size = file != NULL ? fread(bytes, 1, room, file) : 0;
  if (file != NULL) fclose(file);
  return size;
}

/* It has MatMul and no Relu. */
static const char* const chip_json =
    "{\"name\": \"plain\", \"cores\": 1, \"ub_size\": 4096, \"l2_size\": 0,"
    " \"operators\": [\"MatMul\"]}";

static void test_chip_and_tasks(const fusile_context* context, const char* path) {
  char bytes[1024];
  const size_t size = read_file(path, bytes, sizeof bytes);
  fusile_options* options;
  fusile_model* model;
  fusile_program* program;
  fusile_session* session;
  size_t count = 0;
  const char* name = "";
  const char* text = "";
  FAILS(fusile_model_open_memory(context, bytes, size / 2, &model), FUSILE_BAD_FILE, "in memory");
  FAILS(fusile_model_open_memory(context, NULL, 0, &model), FUSILE_BAD_FILE, "empty");
  REFUSES_NULL(fusile_model_open_memory(context, NULL, 1, &model));
  SUCCEEDS(fusile_model_open_memory(context, bytes, size, &model));
  memset(bytes, 0, sizeof bytes);
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(fusile_options_bind_dim(options, "batch", 3));
  FAILS(fusile_options_set_chip(options, context, "{\"nam\": 1}"), FUSILE_BAD_ARGUMENT, "nam");
  FAILS(fusile_options_set_chip(options, context, "npu"), FUSILE_BAD_ARGUMENT, "cube-npu");
  SUCCEEDS(fusile_options_set_chip(options, context, chip_json));
  SUCCEEDS(fusile_program_compile(model, options, &program));
  SUCCEEDS(fusile_program_task_count(program, &count));
  EXPECT(count == 2);
  SUCCEEDS(fusile_program_task(program, 1, &name, &text));
  EXPECT(strcmp(name, "Relu_1") == 0 && strcmp(text, "host") == 0);
  SUCCEEDS(fusile_program_task_json(program, 1, &text));
  EXPECT(strstr(text, "\"fallback_reason\":\"plain has no Relu\"") != NULL);
  FAILS(fusile_program_task(program, 2, &name, &text), FUSILE_BAD_ARGUMENT, "index 2");
  fusile_program_destroy(program);

  SUCCEEDS(fusile_options_set_chip(options, context, "cube-npu"));
  SUCCEEDS(fusile_program_compile(model, options, &program));
  SUCCEEDS(fusile_program_target(program, &name));
  EXPECT(strcmp(name, "cube-npu") == 0);
  SUCCEEDS(fusile_session_create(program, NULL, &session));
  SUCCEEDS(run_rows(session, 3));
  fusile_session_destroy(session);
  fusile_program_destroy(program);
  fusile_options_destroy(options);
  fusile_model_destroy(model);
}

static void expect_node(const fusile_survey* survey, size_t index, fusile_placement expected,
                        const char* expected_reason) {
  const char* name = "";
  const char* reason = "?";
  fusile_placement placement = -1;
  SUCCEEDS(fusile_survey_node(survey, index, &name, &placement, &reason));
  EXPECT(placement == expected && strcmp(reason, expected_reason) == 0);
}

static void test_surveys(const fusile_context* context, const char* path) {
  char bytes[1024];
  const size_t size = read_file(path, bytes, sizeof bytes);
  fusile_options* options;
  fusile_survey* survey;
  size_t count = 0;
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(fusile_options_set_chip(options, context, chip_json));
  SUCCEEDS(fusile_survey_file(context, options, path, &survey));
  SUCCEEDS(fusile_survey_node_count(survey, &count));
  EXPECT(count == 2);
  expect_node(survey, 0, FUSILE_ON_DEVICE, "");
  expect_node(survey, 1, FUSILE_ON_HOST, "plain has no Relu");
  fusile_survey_destroy(survey);

  for (size_t at = 0; at + 6 <= size; ++at) {
    if (memcmp(bytes + at, "MatMul", 6) == 0) bytes[at] = 'B';
  }
  SUCCEEDS(fusile_survey_memory(context, NULL, bytes, size, &survey));
  expect_node(survey, 0, FUSILE_NOWHERE, "unsupported: operator BatMul");
  expect_node(survey, 1, FUSILE_UNDECIDED, "the model states no rank for an operand");
  fusile_survey_destroy(survey);
  fusile_options_destroy(options);
}

static fusile_cache_outcome compile_through(const fusile_model* model, const char* folder) {
  const int64_t extents[] = {3, 4};
  const fusile_tensor shape = {NULL, FUSILE_FLOAT32, 2, extents};
  fusile_options* options;
  fusile_program* program;
  fusile_session* session;
  fusile_cache_outcome outcome = -1;
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(fusile_options_bind_input(options, "x", &shape));
  SUCCEEDS(fusile_options_set(options, "cache_dir", folder));
  SUCCEEDS(fusile_program_compile(model, options, &program));
  SUCCEEDS(fusile_program_cache_outcome(program, &outcome));
  SUCCEEDS(fusile_session_create(program, options, &session));
  SUCCEEDS(run_rows(session, 3));
  FAILS(run_rows(session, 2), FUSILE_BAD_ARGUMENT, "input x must be float32[3, 4]");
  fusile_session_destroy(session);
  fusile_program_destroy(program);
  fusile_options_destroy(options);
  return outcome;
}

static void test_operators(const fusile_context* context, const char* folder) {
  float x[3] = {1, 2, 3};
  float y[3] = {0};
  int64_t positions[1] = {7};
  int64_t extents[1] = {3};
  const int64_t one[] = {1};
  const char* const dims[] = {"n"};
  const fusile_tensor input = {x, FUSILE_FLOAT32, 1, extents};
  const fusile_tensor lookup[] = {input, {positions, FUSILE_INT64, 1, one}};
  fusile_tensor output = {y, FUSILE_ABSENT, 0, NULL};
  int64_t room[4];
  fusile_compiler* compiler;
  fusile_stream* stream;
  fusile_node* node;
  fusile_operator* op;
  SUCCEEDS(fusile_compiler_create(context, NULL, &compiler));
  SUCCEEDS(fusile_stream_create(&stream));

  SUCCEEDS(fusile_node_create("Cube", &node));
  SUCCEEDS(fusile_node_add_input(node, &input, dims));
  SUCCEEDS(fusile_node_set_range(node, "n", 2, 3));
  SUCCEEDS(fusile_node_set_integer(node, "scale", 2));
  SUCCEEDS(fusile_node_dump(context, node, in_folder(folder, "cube.txt")));
  EXPECT(remove(in_folder(folder, "cube.txt")) == 0);
  FAILS(fusile_node_set_engine(node, 9), FUSILE_BAD_ARGUMENT, "no engine 9");
  REFUSES_NULL(fusile_node_set_integers(node, "list", NULL, 2));
  SUCCEEDS(fusile_operator_compile(compiler, node, &op));
  fusile_node_destroy(node);
  FAILS(fusile_operator_output_type(op, &input, 1, 0, room, 0, &output), FUSILE_BAD_ARGUMENT,
        "room");
  SUCCEEDS(fusile_operator_output_type(op, &input, 1, 0, room, 4, &output));
  SUCCEEDS(fusile_operator_launch(op, stream, &input, 1, &output, 1));
  SUCCEEDS(fusile_stream_wait(stream));
  EXPECT(y[0] == 2 && y[1] == 16 && y[2] == 54);
  extents[0] = 1;
  FAILS(fusile_operator_launch(op, stream, &input, 1, &output, 1), FUSILE_BAD_ARGUMENT, "range");
  extents[0] = 3;
  fusile_operator_destroy(op);
  SUCCEEDS(fusile_node_create("example::Cube", &node));
  FAILS(fusile_compiler_execute(compiler, stream, node, &lookup[1], 1, &output, 1),
        FUSILE_BAD_GRAPH, "Cube takes float32");
  fusile_node_destroy(node);

  SUCCEEDS(fusile_node_create("Gather", &node));
  SUCCEEDS(fusile_compiler_output_type(compiler, node, lookup, 2, 0, room, 4, &output));
  SUCCEEDS(fusile_compiler_execute(compiler, stream, node, lookup, 2, &output, 1));
  EXPECT(fusile_stream_wait(stream) != FUSILE_OK && strstr(fusile_last_error(), "Gather") != NULL);
  positions[0] = 2;
  SUCCEEDS(fusile_compiler_execute(compiler, stream, node, lookup, 2, &output, 1));
  SUCCEEDS(fusile_stream_wait(stream));
  EXPECT(y[0] == 3);
  FAILS(fusile_compiler_execute(compiler, stream, node, lookup, 1, &output, 1), FUSILE_BAD_GRAPH,
        "lacks");
  REFUSES_NULL(fusile_compiler_execute(compiler, stream, node, NULL, 2, &output, 1));
  REFUSES_NULL(fusile_compiler_execute(compiler, NULL, node, lookup, 2, &output, 1));
  fusile_node_destroy(node);
  fusile_stream_destroy(stream);
  fusile_compiler_destroy(compiler);
}

/* Each handle goes as soon as the next is made from it. */
static void test_short_lives(const char* onnx_path, const char* plugin, int generic) {
  fusile_context* context;
  fusile_options* options;
  fusile_model* model;
  fusile_program* program;
  fusile_session* session;
  SUCCEEDS(fusile_context_create(&context));
  SUCCEEDS(fusile_context_load_plugin(context, plugin));
  SUCCEEDS(fusile_model_open(context, onnx_path, &model));
  fusile_context_destroy(context);
  SUCCEEDS(fusile_options_create(&options));
  SUCCEEDS(generic ? fusile_options_set_range(options, "batch", 1, 4)
                   : fusile_options_bind_dim(options, "batch", 2));
  SUCCEEDS(fusile_program_compile(model, options, &program));
  fusile_options_destroy(options);
  fusile_model_destroy(model);
  SUCCEEDS(fusile_session_create(program, NULL, &session));
  fusile_program_destroy(program);
  SUCCEEDS(run_rows(session, 2));
  fusile_session_destroy(session);
}

/* It is too large to run on the caller's thread, so the stream outlives all that describes it. */
static void test_launch_outlives_its_handles(void) {
  enum { length = 1 << 16 };
  static float x[length];
  static float y[length];
  float* addend = malloc(sizeof *addend);
  int64_t* extents = malloc(sizeof *extents);
  const fusile_tensor constant = {addend, FUSILE_FLOAT32, 0, NULL};
  const fusile_tensor input = {x, FUSILE_FLOAT32, 1, extents};
  const fusile_tensor output = {y, FUSILE_FLOAT32, 1, extents};
  fusile_context* context;
  fusile_compiler* compiler;
  fusile_node* node;
  fusile_operator* op;
  fusile_stream* stream;
  *addend = 5;
  *extents = length;
  SUCCEEDS(fusile_context_create(&context));
  SUCCEEDS(fusile_compiler_create(context, NULL, &compiler));
  fusile_context_destroy(context);
  SUCCEEDS(fusile_node_create("Add", &node));
  SUCCEEDS(fusile_node_add_input(node, &input, NULL));
  SUCCEEDS(fusile_node_add_constant(node, &constant));
  free(addend);
  SUCCEEDS(fusile_operator_compile(compiler, node, &op));
  fusile_node_destroy(node);
  fusile_compiler_destroy(compiler);
  SUCCEEDS(fusile_stream_create(&stream));
  SUCCEEDS(fusile_operator_launch(op, stream, &input, 1, &output, 1));
  free(extents);
  fusile_operator_destroy(op);
  fusile_stream_destroy(stream);
  EXPECT(y[0] == 5 && y[length - 1] == 5);
}

static void test_absurd_operators(const fusile_context* context) {
  static const char* const names[] = {"Relu", "Split"};
  static const int64_t shapes[][2] = {{-1, 2}, {-2, -2}, {INT64_MAX, 2}, {INT64_MIN, 0}};
  static const size_t counts[] = {0, (size_t)1 << 40, SIZE_MAX};
  const int64_t usual[] = {2, 2};
  float x[4] = {0};
  int64_t room[2];
  fusile_compiler* compiler;
  fusile_stream* stream;
  fusile_node* node;
  fusile_operator* op;
  SUCCEEDS(fusile_compiler_create(context, NULL, &compiler));
  SUCCEEDS(fusile_stream_create(&stream));
  for (size_t index = 0; index < sizeof shapes / sizeof *shapes; ++index) {
    const fusile_tensor tensor = {x, FUSILE_FLOAT32, 2, shapes[index]};
    SUCCEEDS(fusile_node_create("Relu", &node));
    REFUSES(fusile_compiler_execute(compiler, stream, node, &tensor, 1, &tensor, 1));
    REFUSES(fusile_node_add_constant(node, &tensor));
    SUCCEEDS(fusile_node_add_input(node, &tensor, NULL));
    REFUSES(fusile_operator_compile(compiler, node, &op));
    fusile_node_destroy(node);
  }
  for (size_t index = 0; index < 2 * sizeof counts / sizeof *counts; ++index) {
    fusile_tensor tensor = {x, FUSILE_FLOAT32, 2, usual};
    SUCCEEDS(fusile_node_create(names[index % 2], &node));
    SUCCEEDS(fusile_node_add_input(node, &tensor, NULL));
    SUCCEEDS(fusile_node_set_output_count(node, counts[index / 2]));
    REFUSES(fusile_operator_compile(compiler, node, &op));
    REFUSES(fusile_compiler_execute(compiler, stream, node, &tensor, 1, NULL, 0));
    REFUSES(fusile_compiler_output_type(compiler, node, &tensor, 1, 0, room, 2, &tensor));
    fusile_node_destroy(node);
  }
  fusile_stream_destroy(stream);
  fusile_compiler_destroy(compiler);
}

/* With one filter it runs unplanned on whole tensors, whose ends the strides may leave unread. */
static void test_strided_convolutions(const fusile_context* context) {
  float x[2 * 8 * 8];
  float w[2 * 3 * 3];
  const int64_t w_extents[] = {1, 2, 3, 3};
  fusile_compiler* compiler;
  fusile_stream* stream;
  fusile_node* node;
  for (int index = 0; index < 2 * 8 * 8; ++index) x[index] = (float)(index % 11);
  for (int index = 0; index < 2 * 3 * 3; ++index) w[index] = (float)(index % 5 + 1);
  SUCCEEDS(fusile_compiler_create(context, NULL, &compiler));
  SUCCEEDS(fusile_stream_create(&stream));
  SUCCEEDS(fusile_node_create("Conv", &node));
  for (int64_t choice = 0; choice < 6 * 3 * 4; ++choice) {
    const int64_t x_extents[] = {1, 2, 3 + choice % 6, 8 - choice % 6};
    const int64_t strides[] = {2 + choice / 6 % 3, 2 + choice / 6 % 3};
    const int64_t pads[] = {choice / 18, choice / 18, 0, 0};
    const fusile_tensor inputs[] = {{x, FUSILE_FLOAT32, 4, x_extents},
                                    {w, FUSILE_FLOAT32, 4, w_extents}};
    float y[2][8 * 8] = {{0}};
    int64_t room[4];
    fusile_tensor output;
    SUCCEEDS(fusile_node_set_integers(node, "strides", strides, 2));
    SUCCEEDS(fusile_node_set_integers(node, "pads", pads, 4));
    SUCCEEDS(fusile_compiler_output_type(compiler, node, inputs, 2, 0, room, 4, &output));
    for (int on_host = 0; on_host < 2; ++on_host) {
      output.data = y[on_host];
      SUCCEEDS(fusile_node_set_engine(node, on_host ? FUSILE_ENGINE_HOST : FUSILE_ENGINE_DEVICE));
      SUCCEEDS(fusile_compiler_execute(compiler, stream, node, inputs, 2, &output, 1));
    }
    SUCCEEDS(fusile_stream_wait(stream));
    EXPECT(memcmp(y[0], y[1], sizeof y[0]) == 0);
  }
  fusile_node_destroy(node);
  fusile_stream_destroy(stream);
  fusile_compiler_destroy(compiler);
}

static void test_null_handles(void) {
  fusile_program* program;
  fusile_session* session;
  fusile_model* model;
  fusile_compiler* compiler;
  fusile_operator* op;
  size_t count;
  REFUSES_NULL(fusile_context_create(NULL));
  REFUSES_NULL(fusile_context_load_plugin(NULL, "x"));
  REFUSES_NULL(fusile_model_open(NULL, "x", &model));
  REFUSES_NULL(fusile_program_compile(NULL, NULL, &program));
  REFUSES_NULL(fusile_program_open(NULL, "x", &program));
  REFUSES_NULL(fusile_program_save(NULL, "x"));
  REFUSES_NULL(fusile_program_input_count(NULL, &count));
  REFUSES_NULL(fusile_program_output_count(NULL, &count));
  REFUSES_NULL(fusile_session_create(NULL, NULL, &session));
  REFUSES_NULL(fusile_session_run(NULL, NULL, 0, NULL, 0));
  REFUSES_NULL(fusile_stream_wait(NULL));
  REFUSES_NULL(fusile_node_set_text(NULL, "x", "y"));
  REFUSES_NULL(fusile_compiler_create(NULL, NULL, &compiler));
  REFUSES_NULL(fusile_operator_compile(NULL, NULL, &op));
  fusile_program_destroy(NULL);
}

static void count_warning(const char* message, void* count) {
  if (strstr(message, "not cached") != NULL) ++*(int*)count;
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

int main(int count, char** arguments) {
  char folder[] = "c-api-XXXXXX";
  int warnings = 0;
  fusile_context* context;
  fusile_model* model;
  fusile_program* program;
  if (count != 3 || mkdtemp(folder) == NULL) return 2;
  EXPECT(fusile_api_level() == FUSILE_API_LEVEL);
  SUCCEEDS(fusile_context_create(&context));
  SUCCEEDS(fusile_context_on_warning(context, count_warning, &warnings));
  FAILS(fusile_context_load_plugin(context, arguments[1]), FUSILE_BAD_FILE, "not a shared library");
  SUCCEEDS(fusile_context_load_plugin(context, arguments[2]));
  FAILS(fusile_program_open(context, arguments[1], &program), FUSILE_BAD_FILE,
        "not a fusile program");
  SUCCEEDS(fusile_model_open(context, arguments[1], &model));

  test_options();
  test_null_handles();
  test_chip_and_tasks(context, arguments[1]);
  test_surveys(context, arguments[1]);
  test_ranges(context, model, "cpu", in_folder(folder, "ranges"));
  test_ranges(context, model, "ascend310", in_folder(folder, "ranges"));
  EXPECT(compile_through(model, folder) == FUSILE_CACHE_MISS);
  EXPECT(compile_through(model, folder) == FUSILE_CACHE_HIT);
  EXPECT(warnings == 0);
  EXPECT(compile_through(model, in_folder(arguments[1], "below_a_file")) == FUSILE_CACHE_MISS);
  EXPECT(warnings == 1);
  test_operators(context, folder);
  test_absurd_operators(context);
  test_strided_convolutions(context);
  test_short_lives(arguments[1], arguments[2], 0);
  test_short_lives(arguments[1], arguments[2], 1);
  test_launch_outlives_its_handles();

  fusile_model_destroy(model);
  fusile_context_destroy(context);
  nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  return failures != 0;
}
