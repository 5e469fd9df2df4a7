/* fusile's C API, in libfusile_c. docs/c-api.md is its manual.
 *
 * - Releases only add functions and constants. No struct ever changes.
 * - A function that can fail returns a status, and leaves a message for fusile_last_error.
 * - No pointer may be null unless its function says so, or it is to an array of no elements.
 * - Each handle has a destroy function, which takes null too. They may be called in any order.
 * - Threads may share a handle as long as none changes it. A session changes when it runs.
 */
#ifndef FUSILE_H
#define FUSILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever functions are added. */
#define FUSILE_API_LEVEL 2

typedef int32_t fusile_status;
enum {
  FUSILE_OK = 0,
  FUSILE_BAD_ARGUMENT = 1, /* A call, an option or a tensor is wrong. */
  FUSILE_BAD_FILE = 2,     /* A file is missing, damaged or not what it should be. */
  FUSILE_BAD_GRAPH = 3,    /* Operands or attributes break the rules of their operator. */
  FUSILE_BAD_RULE = 4,     /* A pattern built something invalid. */
  FUSILE_UNSUPPORTED = 5,  /* Something valid needs what fusile or the target lacks. */
  FUSILE_DOES_NOT_FIT = 6, /* No plan fits the target, or memory ran out. */
  FUSILE_FAULT = 7,        /* A program broke the rules of the machine that ran it. */
  FUSILE_OTHER_ERROR = 8   /* Such as a plug-in's own exception. */
};

/* These are ONNX's numbers. */
typedef int32_t fusile_dtype;
enum {
  FUSILE_ABSENT = 0, /* An optional operand that is left out. */
  FUSILE_FLOAT32 = 1,
  FUSILE_UINT8 = 2,
  FUSILE_INT8 = 3,
  FUSILE_UINT16 = 4,
  FUSILE_INT16 = 5,
  FUSILE_INT32 = 6,
  FUSILE_INT64 = 7,
  FUSILE_BOOL = 9,
  FUSILE_FLOAT16 = 10,
  FUSILE_FLOAT64 = 11,
  FUSILE_UINT32 = 12,
  FUSILE_UINT64 = 13,
  FUSILE_BFLOAT16 = 16,
  /* Each element of these takes a byte, whose low bits hold its code. */
  FUSILE_FLOAT8E4M3FN = 17,
  FUSILE_FLOAT8E4M3FNUZ = 18,
  FUSILE_FLOAT8E5M2 = 19,
  FUSILE_FLOAT8E5M2FNUZ = 20,
  FUSILE_UINT4 = 21,
  FUSILE_INT4 = 22,
  FUSILE_FLOAT4E2M1 = 23,
  FUSILE_FLOAT8E8M0 = 24,
  FUSILE_UINT2 = 25,
  FUSILE_INT2 = 26
};

typedef int32_t fusile_engine;
enum { FUSILE_ENGINE_AUTOMATIC = 0, FUSILE_ENGINE_DEVICE = 1, FUSILE_ENGINE_HOST = 2 };

typedef int32_t fusile_cache_outcome;
enum { FUSILE_CACHE_OFF = 0, FUSILE_CACHE_MISS = 1, FUSILE_CACHE_HIT = 2 };

/* Where a node's work would be done. */
typedef int32_t fusile_placement;
enum {
  FUSILE_ON_DEVICE = 0,
  FUSILE_ON_HOST = 1,
  FUSILE_NOWHERE = 2,  /* fusile cannot read it. */
  FUSILE_UNDECIDED = 3 /* Its operator is known, but too little of its operands to plan it. */
};

/* Dense, row-major and aligned to its elements. An input's data is never written. */
typedef struct fusile_tensor {
  void* data;
  fusile_dtype dtype;
  size_t rank;
  const int64_t* extents;
} fusile_tensor;

typedef struct fusile_context fusile_context;
typedef struct fusile_options fusile_options;
typedef struct fusile_model fusile_model;
typedef struct fusile_survey fusile_survey;
typedef struct fusile_program fusile_program;
typedef struct fusile_session fusile_session;
typedef struct fusile_stream fusile_stream;
typedef struct fusile_node fusile_node;
typedef struct fusile_compiler fusile_compiler;
typedef struct fusile_operator fusile_operator;

/* The library's release, such as "0.1.0", and its FUSILE_API_LEVEL. */
const char* fusile_version(void);
int32_t fusile_api_level(void);
/* Why the last call that failed on this thread did. It is valid until the next one fails. */
const char* fusile_last_error(void);

/* A context holds plug-ins and a handler for warnings. What is made from it takes a copy. */

typedef void (*fusile_warning_handler)(const char* message, void* user_data);

fusile_status fusile_context_create(fusile_context** context);
void fusile_context_destroy(fusile_context* context);
fusile_status fusile_context_load_plugin(fusile_context* context, const char* path);
/* Both may be null. Without a handler, warnings are dropped. */
fusile_status fusile_context_on_warning(fusile_context* context, fusile_warning_handler handler,
                                        void* user_data);

/* Options. Wherever a function takes them, null means the defaults. */

fusile_status fusile_options_create(fusile_options** options);
void fusile_options_destroy(fusile_options* options);
/* The names of docs/options.md, and "target", "threads", "isa" and "remembered". */
fusile_status fusile_options_set(fusile_options* options, const char* name, const char* value);
/* Sets the target to a shipped chip or one of the context's plug-ins, by name, or to the chip in a
 * file or a text of JSON. */
fusile_status fusile_options_set_chip(fusile_options* options, const fusile_context* context,
                                      const char* chip);
/* The text is valid until the next call on these options. */
fusile_status fusile_options_get(fusile_options* options, const char* name, const char** value);
fusile_status fusile_options_bind_dim(fusile_options* options, const char* dim, int64_t size);
/* Binds an input's shape, and if its data is not null a copy of its values, which are compiled in
 * where they decide a shape. */
fusile_status fusile_options_bind_input(fusile_options* options, const char* input,
                                        const fusile_tensor* tensor);
/* With any range, a model compiles to a shape-generic program. INT64_MAX is no limit. */
fusile_status fusile_options_set_range(fusile_options* options, const char* dim, int64_t least,
                                       int64_t most);

/* Models and programs. */

fusile_status fusile_model_open(const fusile_context* context, const char* onnx_path,
                                fusile_model** model);
/* It copies the bytes. They must hold all the weights, since no file is read. */
fusile_status fusile_model_open_memory(const fusile_context* context, const void* bytes,
                                       size_t size, fusile_model** model);
void fusile_model_destroy(fusile_model* model);

/* A survey says which nodes of an ONNX model the options' target runs, even if fusile could not
 * open the model as a whole. Dimensions that are not bound take usual sizes. */
fusile_status fusile_survey_file(const fusile_context* context, const fusile_options* options,
                                 const char* onnx_path, fusile_survey** survey);
fusile_status fusile_survey_memory(const fusile_context* context, const fusile_options* options,
                                   const void* bytes, size_t size, fusile_survey** survey);
void fusile_survey_destroy(fusile_survey* survey);
/* The main graph's nodes, in the file's order. The texts last as long as the survey; `reason` is
 * empty for a node on the device. */
fusile_status fusile_survey_node_count(const fusile_survey* survey, size_t* count);
fusile_status fusile_survey_node(const fusile_survey* survey, size_t index, const char** name,
                                 fusile_placement* placement, const char** reason);

/* Goes through the cache if the option "cache_dir" is set, and there are no ranges. */
fusile_status fusile_program_compile(const fusile_model* model, const fusile_options* options,
                                     fusile_program** program);
fusile_status fusile_program_open(const fusile_context* context, const char* path,
                                  fusile_program** program);
fusile_status fusile_program_save(const fusile_program* program, const char* path);
void fusile_program_destroy(fusile_program* program);

/* What these give is valid for as long as the program is. A type's data is null, and an extent that
 * depends on a range is -1. */
fusile_status fusile_program_target(const fusile_program* program, const char** name);
fusile_status fusile_program_cache_outcome(const fusile_program* program,
                                           fusile_cache_outcome* outcome);
fusile_status fusile_program_input_count(const fusile_program* program, size_t* count);
fusile_status fusile_program_output_count(const fusile_program* program, size_t* count);
fusile_status fusile_program_input(const fusile_program* program, size_t index, const char** name,
                                   fusile_tensor* type);
fusile_status fusile_program_output(const fusile_program* program, size_t index, const char** name,
                                    fusile_tensor* type);
/* The tasks in running order. With branches, loops or ranges, they are each region's in turn, at
 * usual sizes. `kind` is "matrix", "vector", "scalar", "host", "custom" or "library". */
fusile_status fusile_program_task_count(const fusile_program* program, size_t* count);
fusile_status fusile_program_task(const fusile_program* program, size_t index, const char** name,
                                  const char** kind);
/* An object with the task's kernel, nodes, arguments, events, estimates and tile program. */
fusile_status fusile_program_task_json(const fusile_program* program, size_t index,
                                       const char** json);

/* A session runs a program, one inference at a time. Tensors go in the program's order. */

/* Of the options it reads "threads" and "isa". Without any, it takes those of the compilation. */
fusile_status fusile_session_create(const fusile_program* program, const fusile_options* options,
                                    fusile_session** session);
void fusile_session_destroy(fusile_session* session);
/* Sets the type, rank and extents of each output for these inputs, and leaves its data alone. The
 * extents are valid until the session's next call of this function. Where the data decides a shape,
 * this runs the model. */
fusile_status fusile_session_output_types(fusile_session* session, const fusile_tensor* inputs,
                                          size_t input_count, fusile_tensor* outputs,
                                          size_t output_count);
/* A variable's data may be null: as an input it keeps its value; as an output it is not copied. */
fusile_status fusile_session_run(fusile_session* session, const fusile_tensor* inputs,
                                 size_t input_count, const fusile_tensor* outputs,
                                 size_t output_count);

/* A stream runs single operators in order. After a failure it drops them until a wait. */

fusile_status fusile_stream_create(fusile_stream** stream);
/* It waits first. A failure that no wait has reported is left in fusile_last_error. */
void fusile_stream_destroy(fusile_stream* stream);
fusile_status fusile_stream_wait(fusile_stream* stream);

/* A node describes a single operator: "Add", or with its domain, "example::Cube". */

fusile_status fusile_node_create(const char* op, fusile_node** node);
void fusile_node_destroy(fusile_node* node);
/* Adds an operand that is given at each launch, or is FUSILE_ABSENT. `dims` may be null; an entry
 * of it that is not names a symbol, which takes the place of that extent. */
fusile_status fusile_node_add_input(fusile_node* node, const fusile_tensor* type,
                                    const char* const* dims);
/* Adds an operand whose elements are copied now. */
fusile_status fusile_node_add_constant(fusile_node* node, const fusile_tensor* tensor);
fusile_status fusile_node_set_range(fusile_node* node, const char* dim, int64_t least,
                                    int64_t most);
fusile_status fusile_node_set_output_count(fusile_node* node, size_t count);
fusile_status fusile_node_set_engine(fusile_node* node, fusile_engine engine);
fusile_status fusile_node_set_integer(fusile_node* node, const char* attribute, int64_t value);
fusile_status fusile_node_set_real(fusile_node* node, const char* attribute, double value);
fusile_status fusile_node_set_text(fusile_node* node, const char* attribute, const char* value);
fusile_status fusile_node_set_integers(fusile_node* node, const char* attribute,
                                       const int64_t* values, size_t count);
fusile_status fusile_node_set_reals(fusile_node* node, const char* attribute, const double* values,
                                    size_t count);
fusile_status fusile_node_set_tensor(fusile_node* node, const char* attribute,
                                     const fusile_tensor* value);
/* Writes its graph as text: to `path` if that ends in ".txt", else to a file in that folder. */
fusile_status fusile_node_dump(const fusile_context* context, const fusile_node* node,
                               const char* path);

/* A compiler compiles single operators for one target, and remembers them. */

fusile_status fusile_compiler_create(const fusile_context* context, const fusile_options* options,
                                     fusile_compiler** compiler);
void fusile_compiler_destroy(fusile_compiler* compiler);
/* Compiles for these exact tensors, one for each operand, unless it has before, and launches. Of
 * the node it reads the operator, attributes and engine. The data must stay until the stream is
 * done. */
fusile_status fusile_compiler_execute(const fusile_compiler* compiler, fusile_stream* stream,
                                      const fusile_node* node, const fusile_tensor* inputs,
                                      size_t input_count, const fusile_tensor* outputs,
                                      size_t output_count);
/* The type of the output `index` that fusile_compiler_execute needs, of the node's count of
 * outputs. It writes the extents to `extents`, which has room for `capacity`, and points `type` at
 * them. */
fusile_status fusile_compiler_output_type(const fusile_compiler* compiler, const fusile_node* node,
                                          const fusile_tensor* inputs, size_t input_count,
                                          size_t index, int64_t* extents, size_t capacity,
                                          fusile_tensor* type);

fusile_status fusile_operator_compile(const fusile_compiler* compiler, const fusile_node* node,
                                      fusile_operator** op);
void fusile_operator_destroy(fusile_operator* op);
/* `inputs` are the node's operands that are neither constant nor absent. */
fusile_status fusile_operator_launch(const fusile_operator* op, fusile_stream* stream,
                                     const fusile_tensor* inputs, size_t input_count,
                                     const fusile_tensor* outputs, size_t output_count);
/* As fusile_compiler_output_type. */
fusile_status fusile_operator_output_type(const fusile_operator* op, const fusile_tensor* inputs,
                                          size_t input_count, size_t index, int64_t* extents,
                                          size_t capacity, fusile_tensor* type);

#ifdef __cplusplus
}
#endif

#endif /* FUSILE_H */
