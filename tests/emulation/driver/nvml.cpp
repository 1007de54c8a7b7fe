// Stands in for libnvidia-ml.so.1, so that NVIDIA's own Python binding runs without a card.
//
// EMULATED_NVML is the driver's version, the number of cards, their capability and memory, the MIG
// instances of each, whether the cards are of different models, a card that is lost, and whether
// cards have a CPU affinity. A handle is 100 x (card + 1), plus 1 + the number of an instance.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

enum { kSuccess, kInvalid = 2, kNotSupported, kNoPermission, kNotFound = 6, kLost = 15 };

struct Machine {
  char driver[32];
  unsigned cards, sm, instances, differ, lost, affinity;
  unsigned long long memory;

  Machine() {
    std::sscanf(std::getenv("EMULATED_NVML"), "%31s %u %u %llu %u %u %u %u", driver, &cards, &sm,
                &memory, &instances, &differ, &lost, &affinity);
  }
};

using Handle = uintptr_t;
unsigned card_of(Handle handle) { return handle / 100 - 1; }
bool is_instance(Handle handle) { return handle % 100; }

template <class T, class Value>
int give(T* to, Value value) {
  *to = value;
  return kSuccess;
}

}  // namespace

extern "C" {

int nvmlInitWithFlags(unsigned) { return kSuccess; }
int nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(int) { return "an emulated error"; }

int nvmlSystemGetDriverVersion(char* to, unsigned size) {
  std::snprintf(to, size, "%s", Machine().driver);
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* to) { return give(to, Machine().cards); }

int nvmlDeviceGetHandleByIndex_v2(unsigned card, Handle* to) {
  if (card == Machine().lost) return kLost;
  return card < Machine().cards ? give(to, 100 * (card + 1)) : kInvalid;
}

int nvmlDeviceGetUUID(Handle handle, char* to, unsigned size) {
  std::snprintf(to, size, "%s-%u0000000-%04u", is_instance(handle) ? "MIG" : "GPU", card_of(handle),
                unsigned(handle % 100));
  return kSuccess;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* to) {
  unsigned card, instance;
  if (std::sscanf(uuid + 3, "-%1u0000000-%u", &card, &instance) != 2) return kNotFound;
  return give(to, 100 * (card + 1) + instance);
}

int nvmlDeviceGetIndex(Handle handle, unsigned* to) { return give(to, card_of(handle)); }

int nvmlDeviceGetName(Handle handle, char* to, unsigned size) {
  const char* end = is_instance(handle) ? " MIG" : Machine().differ && card_of(handle) ? " B" : "";
  std::snprintf(to, size, "Emulated GPU%s", end);
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(Handle handle, int* major, int* minor) {
  if (is_instance(handle)) return kInvalid;
  *major = Machine().sm / 10;
  return give(minor, Machine().sm % 10);
}

struct Pci {
  char legacy[16];
  unsigned domain, bus, device;
};

int nvmlDeviceGetPciInfo_v3(Handle handle, Pci* to) {
  return is_instance(handle) ? kInvalid : give(to, Pci{"", 0, 0xA0 + card_of(handle), 0});
}

int nvmlDeviceGetMemoryInfo(Handle handle, unsigned long long* to) {
  if (Machine().instances && !is_instance(handle)) return kNoPermission;
  to[0] = to[1] = Machine().memory;
  return give(to + 2, 0);
}

int nvmlDeviceGetUtilizationRates(Handle handle, unsigned* to) {
  if (Machine().instances) return is_instance(handle) ? kInvalid : kNotSupported;
  return give(to, to[1] = 0);
}

int nvmlDeviceGetMigMode(Handle handle, unsigned* now, unsigned* pending) {
  if (is_instance(handle)) return kInvalid;
  return Machine().instances ? give(now, *pending = 1) : kNotSupported;
}

int nvmlDeviceGetMaxMigDeviceCount(Handle, unsigned* to) { return give(to, 7); }

int nvmlDeviceGetMigDeviceHandleByIndex(Handle card, unsigned index, Handle* to) {
  return index < Machine().instances ? give(to, card + 1 + index) : kNotFound;
}

int nvmlDeviceIsMigDeviceHandle(Handle handle, unsigned* to) {
  return give(to, is_instance(handle));
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Handle handle, Handle* to) {
  return give(to, handle / 100 * 100);
}

int nvmlDeviceGetCpuAffinity(Handle, unsigned size, unsigned long* to) {
  if (!Machine().affinity) return kNotSupported;
  std::memset(to, 0xFF, size * sizeof *to);
  return kSuccess;
}

}  // extern "C"
