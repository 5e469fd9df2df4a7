// `fusile._native`. The package's Python files give it its keywords and its documentation.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../driver/figures.hpp"
#include "../driver/model_session.hpp"
#include "../support/file.hpp"
#include "arrays.hpp"
#include "fusile/compile/report.hpp"
#include "fusile/runtime/program_file.hpp"
#include "job.hpp"

namespace fusile::python {
namespace {

using detail::Json;
using Released = nb::call_guard<nb::gil_scoped_release>;
using Shapes = std::vector<std::pair<std::string, std::vector<std::int64_t>>>;

nb::object error_helper(const char* name) {
  return nb::module_::import_("fusile._errors").attr(name);
}

void warn_in_python(std::string_view message) {
  const nb::gil_scoped_acquire held;
  error_helper("warn")(detail::printable(message));
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised =
        error_helper("of_kind")(static_cast<int>(error.kind()), detail::printable(error.what()),
                                detail::printable(error.node()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void make_job(Job* job, const Words& words, DimValues dims, const Shapes& shapes,
              nb::handle inputs) {
  Bindings bindings{.dims = std::move(dims)};
  for (const auto& [name, extents] : shapes)
    bindings.shapes.emplace_back(name, Extents(extents.begin(), extents.end()));
  const LentArrays lent(inputs);
  for (const auto& [name, tensor] : lent.tensors())
    bindings.inputs.push_back({name, Tensor(tensor.view())});
  const nb::gil_scoped_release released;
  new (job) Job(words, std::move(bindings), warn_in_python);
}

void open_bytes(Job& job, const nb::bytes& bytes) {
  job.open(driver::copied_file("the model in memory",
                               {static_cast<const std::byte*>(bytes.data()), bytes.size()}));
}

void make_session(driver::ModelSession* session, const Job& job) {
  if (job.program) {
    new (session) driver::ModelSession(job.settings, job.compile().program);
  } else {
    new (session) driver::ModelSession(job.settings, job.model(), job.bindings);
  }
}

nb::dict run_session(driver::ModelSession& session, nb::handle inputs) {
  const LentArrays lent(inputs);
  std::vector<NamedTensor> outputs;
  {
    const nb::gil_scoped_release released;
    outputs = session.run(lent.tensors());
  }
  return to_arrays(std::move(outputs));
}

std::string tasks_json(const CachedProgram& compiled) {
  Json::Array tasks;
  for (const Task& task : driver::tasks_of(compiled.program))
    tasks.emplace_back(driver::task_figures(task));
  return to_text(Json(std::move(tasks)));
}

Report make_job_report(const Job& job) {
  const driver::LoadedModel model = job.sized();
  return {model.graph, compilation_for(job.settings, model)};
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  detail::OutputFile file(path);
  file.write(text);
  file.commit();
}

void define_module(nb::module_& module) {
  using namespace nb::literals;
  using driver::ModelSession;
  using Compiled = const CachedProgram&;
  nb::register_exception_translator(raise_in_python);
  // Sessions that a program holds until it exits are no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = version;
  module.def("write_text", write_text, Released());

  nb::class_<CachedProgram>(module, "Program")
      .def("figures", [](Compiled it) { return to_text(Json(driver::plan_figures(it.program))); })
      .def("ports", [](Compiled it) { return to_text(Json(driver::ports_of(it.program))); })
      .def("cache", [](Compiled it) { return std::string(to_string(it.outcome)); })
      .def("tasks", tasks_json, Released())
      .def(
          "listing", [](Compiled it) { return to_text(Json(to_string(it.program))); }, Released())
      .def(
          "trace", [](Compiled it) { return to_trace(it.program); }, Released())
      .def(
          "save",
          [](Compiled it, const std::filesystem::path& path) { save_program(path, it.program); },
          Released());

  nb::class_<Report>(module, "Report")
      .def("program", [](const Report& it) { return CachedProgram{it.program()}; })
      .def(
          "html", [](const Report& it, const std::string& title) { return to_html(it, {title}); },
          Released())
      .def("dot", [](const Report& it, bool before) {
        return to_dot(it, before ? GraphView::before : GraphView::after);
      });

  nb::class_<Job>(module, "Job")
      .def("__init__", make_job)
      .def("open_path", nb::overload_cast<const std::filesystem::path&>(&Job::open), Released())
      .def("open_bytes", open_bytes)
      .def("open_program", [](Job& job, Compiled it) { job.program = it.program; })
      .def("title", [](const Job& job) { return detail::printable(job.title); })
      .def("compile", &Job::compile, Released())
      .def("report", make_job_report, Released())
      .def("targets", &Job::targets)
      .def("placements", &Job::placements, Released())
      .def("explain", &Job::explain, "pattern"_a.none(), "node"_a.none(), Released())
      .def("sweep", &Job::sweep, Released());

  nb::class_<ModelSession>(module, "Session")
      .def("__init__", make_session, Released())
      .def("run", run_session, "inputs"_a,
           "Takes arrays by name, and gives a dict of new ones, in the model's order.")
      .def("_ports", [](const ModelSession& it) { return to_text(Json(it.ports())); })
      .def("_cache", [](const ModelSession& it) { return std::string(to_string(it.cache())); });
}

}  // namespace
}  // namespace fusile::python

NB_MODULE(_native, module) { fusile::python::define_module(module); }
