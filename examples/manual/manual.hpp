#pragma once

// Each function holds the snippets of one page of docs/, and checks what that page says of them.
namespace manual {

void patterns_page();
void rules_page();
void operators_page();
void hardware_page();
void tiling_page();
void programs_page();
void backends_page();
void options_page();
void report_page();
void packing_page();
void files_page();
void cpu_page();
void shapes_page();
void deploying_page();
void operator_compiler_page(const char* plugin);

/// The others read this file as "model.onnx".
void write_model();

}  // namespace manual
