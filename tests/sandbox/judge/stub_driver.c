// Enough of libcuda for NVIDIA's tools to load into a process and connect to it.
typedef void (*Callback)(void* data, int domain, int event, void* details);
enum { SIZE = 512, START_UP = 1 };
static void *plain[SIZE], *callbacks[SIZE], *data;
static Callback callback;

static long nothing(void) { return 0; }

static long subscribe(int* handle, Callback function, void* its_data) {
  *handle = 1, callback = function, data = its_data;
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = 13010;
  return 0;
}

int cuGetExportTable(void** table, const unsigned* id) {
  plain[0] = callbacks[0] = (void*)sizeof plain;
  for (int i = 1; i < SIZE; ++i) plain[i] = callbacks[i] = nothing;
  callbacks[3] = callbacks[11] = subscribe;  // the sanitizer's entry, and the profiler's
  *table = *id == 0xd80a8e2c ? callbacks : plain;
  return 0;
}

int start_up(void) {
  static void *zeros[64], *details[64];
  for (int i = 0; i < 64; ++i) details[i] = zeros;
  for (int event = 1; event <= 4; ++event) callback(data, START_UP, event, details);
  return 0;
}
