// Stands in for libcuda and libcudart, as far as TVM uses them. A module is a shared library.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "checks.h"

namespace {
constexpr int SHARED_BYTES_DEFAULT = 48 << 10, SHARED_BYTES_MOST = 64 << 10;  // as on sm_75
constexpr int DLPACK_CUDA = 2;

struct Kernel {
  std::string name;
  void (*entry)(void**);
  unsigned shared_bytes_allowed = SHARED_BYTES_DEFAULT;
};

std::string last_error;

CUresult refuse(const std::string& why) {
  last_error = "emulator: " + why;
  return CUDA_ERROR_LAUNCH_FAILED;
}
}  // namespace

extern "C" {
long emulated_launches = 0, emulated_downloaded_bytes = 0;
CUstream emulated_last_stream;
void emulated_seed(unsigned seed) { Launch::random.seed(seed); }

CUresult cuModuleLoadData(CUmodule* module, const void* path) {
  *module = static_cast<CUmodule>(dlopen(static_cast<const char*>(path), RTLD_NOW));
  return *module ? CUDA_SUCCESS : refuse(dlerror());
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  void* entry = dlsym(module, (std::string("launch_") + name).c_str());
  if (!entry) return refuse(dlerror());
  *function = CUfunction(new Kernel{name, reinterpret_cast<void (*)(void**)>(entry)});
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > SHARED_BYTES_MOST)
    return refuse("unsupported attribute");
  reinterpret_cast<Kernel*>(function)->shared_bytes_allowed = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void**) {
  const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  if (threads_y * threads_z != 1) return refuse("only one-dimensional blocks are emulated");
  if (!x || x >> 31 || y >> 16 || z >> 16 || !threads || threads > THREADS_MOST ||
      shared_bytes > kernel.shared_bytes_allowed)
    return refuse("invalid launch of " + kernel.name);
  ++emulated_launches, emulated_last_stream = stream;
  Launch launch{kernel.entry, arguments, {x, y, z}, threads, shared_bytes};
  launch.run();
  return launch.fault.empty() ? CUDA_SUCCESS : refuse(launch.fault + " in " + kernel.name);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** arguments, void**) {
  return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY,
                        c->blockDimZ, c->sharedMemBytes, c->hStream, arguments, nullptr);
}

CUresult cuGetErrorName(CUresult, const char** text) {
  *text = last_error.c_str();
  return CUDA_SUCCESS;
}

const char* cudaGetErrorString(cudaError_t) { return "the emulator does not support this call"; }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

cudaError_t cudaMalloc(void** start, size_t size) {
  *start = heap.allocate(size, "global");
  return *start ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* start) {
  heap.release(start);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t) {
  heap.copy(to, from, size);
  if (!heap.find(to)) emulated_downloaded_bytes += size;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = 0, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return *value = 8, cudaSuccess;
    case cudaDevAttrComputeCapabilityMinor: return *value = 0, cudaSuccess;
    case cudaDevAttrWarpSize: return *value = WARP, cudaSuccess;
    case cudaDevAttrMaxThreadsPerBlock: return *value = THREADS_MOST, cudaSuccess;
    case cudaDevAttrMaxSharedMemoryPerBlock: return *value = SHARED_BYTES_DEFAULT, cudaSuccess;
    default: return cudaErrorNotSupported;
  }
}

// In place of TVM's pool, which rounds up and recycles, and so hides overruns and stale reads.
void* TVMBackendAllocWorkspace(int device_type, int, uint64_t size, int, int) {
  return device_type == DLPACK_CUDA ? heap.allocate(size, "global")
                                    : aligned_alloc(64, size / 64 * 64 + 64);
}

int TVMBackendFreeWorkspace(int device_type, int, void* start) {
  device_type == DLPACK_CUDA ? heap.release(start) : free(start);
  return 0;
}

// TVM links to these as well. Their parameters go unused, so they are defined by name alone.
#define RETURNS(status, name) \
  int stub_##name() asm(#name); \
  int stub_##name() { return status; }
#define SUCCEEDS(name) RETURNS(cudaSuccess, name)
#define UNSUPPORTED(name) RETURNS(cudaErrorNotSupported, name)
SUCCEEDS(cuModuleUnload) SUCCEEDS(cudaSetDevice) SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaPeekAtLastError)
UNSUPPORTED(cuDeviceGetName) UNSUPPORTED(cuGetErrorString) UNSUPPORTED(cuMemsetD32_v2)
UNSUPPORTED(cuModuleGetGlobal_v2) UNSUPPORTED(cuTensorMapEncodeTiled)
UNSUPPORTED(cudaGetDeviceProperties) UNSUPPORTED(cudaMallocHost) UNSUPPORTED(cudaFreeHost)
UNSUPPORTED(cudaMemcpyPeerAsync) UNSUPPORTED(cudaEventCreate) UNSUPPORTED(cudaEventDestroy)
UNSUPPORTED(cudaEventRecord) UNSUPPORTED(cudaEventSynchronize) UNSUPPORTED(cudaEventElapsedTime)
UNSUPPORTED(cudaStreamCreate) UNSUPPORTED(cudaStreamCreateWithFlags) UNSUPPORTED(cudaStreamDestroy)
UNSUPPORTED(cudaStreamWaitEvent) UNSUPPORTED(cudaStreamBeginCapture)
UNSUPPORTED(cudaStreamEndCapture) UNSUPPORTED(cudaGraphInstantiate) UNSUPPORTED(cudaGraphLaunch)
UNSUPPORTED(cudaGraphDestroy) UNSUPPORTED(cudaGraphExecDestroy)
}
