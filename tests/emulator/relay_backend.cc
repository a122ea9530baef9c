// Gives CUDA to a TVM 0.19 that was built without it.
//
// The wheel has the sources of the CUDA runtime, which are compiled here, and its library has the
// code generator, but no header for it. So this file holds for the pinned wheel alone.
#include <tvm/runtime/module.h>

#define TVM_RUNTIME_METADATA_H_  // that header needs one that the wheel lacks
namespace tvm::runtime::metadata {
class Metadata;
}

#define CUDAModuleCreate CreateWorkingCudaModule  // the library's own only holds source
#include "runtime/cuda/cuda_device_api.cc"
#include "runtime/cuda/cuda_module.cc"

namespace tvm {
using runtime::ObjectRef;

// Only as much of each declaration as the linker needs.
struct GlobalVar : ObjectRef {};
struct IRModule : ObjectRef {};
namespace tir {
struct PrimFunc : ObjectRef {};
}
namespace codegen {
struct CodeGenC {
  void DeclareFunction(const GlobalVar&, const tir::PrimFunc&);
  void AddFunction(const GlobalVar&, const tir::PrimFunc&);
};
struct CodeGenCUDA : CodeGenC {
  CodeGenCUDA();
  ~CodeGenCUDA();
  void Init(bool single_assignment);
  std::string Finish();
  std::max_align_t room_for_its_members[4096];
};
std::unordered_map<std::string, runtime::FunctionInfo> ExtractFuncInfo(const IRModule&);
}  // namespace codegen

static std::string Generate(runtime::Map<ObjectRef, ObjectRef> kernels) {
  codegen::CodeGenCUDA generator;
  generator.Init(false);
  for (auto step : {&codegen::CodeGenC::DeclareFunction, &codegen::CodeGenC::AddFunction})
    for (auto [name, kernel] : kernels) (generator.*step)({name}, {kernel});
  return generator.Finish();
}

static runtime::Module Package(ObjectRef kernels, std::string binary, std::string source) {
  return runtime::CUDAModuleCreate(binary, "cubin", codegen::ExtractFuncInfo({kernels}), source);
}

TVM_REGISTER_GLOBAL("emulator.generate").set_body_typed(Generate);
TVM_REGISTER_GLOBAL("emulator.package").set_body_typed(Package);
}  // namespace tvm
