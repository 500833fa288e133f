/*
 * A stand-in for libcuda.so.1, for tests only. It is compiled against NVIDIA's cuda.h, so it has the
 * real symbols and signatures, and no others.
 *
 * Work in a stream is late on purpose: it runs only when somebody waits for it, or asks about it
 * after its time has come. So a missing wait reads stale bytes, and a block that is reused too early
 * shows its next content. Memory that is freed, or whose exporter has died, reads as 0xEE.
 *
 * A copy from or to pageable memory first waits for its stream, as the real driver's may.
 *
 *   FAKE_CUDA_GPUS  how many there are (2)                  FAKE_CUDA_IPC  "fails" or "zeros"
 *   FAKE_CUDA_MIB   each one's memory, for all processes    FAKE_CUDA_MODE "exclusive"
 *   FAKE_CUDA_PINNED_MIB  the most that a process can pin
 *   FAKE_CUDA_LOG   a file that gets a line for each copy, wait, allocation and context:
 *                   the process, the event, the GPU, the bytes, and whether it is the main thread
 */
#define _GNU_SOURCE
#include <cuda.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_GPUS 8
#define MAX_RANGES 16384
#define MAX_USERS 1024
#define COPY_US 300
#define POISON 0xEE

struct work {
  struct work *next;
  long number, due_us;
  char *to, *from;
  size_t bytes;
  int exporter, frees_source;
};
struct CUstream_st {
  CUcontext context;
  struct work *first, *last;
  long queued, done;
};
/* A context of some process. All processes map one table of these. */
struct user {
  int pid, gpu;
  size_t bytes;
};
struct CUctx_st {
  int gpu, users;
  struct user *user;
  struct CUstream_st default_stream;
};
struct CUevent_st {
  CUcontext context;
  CUstream stream;
  long after;
};
/* Pinned memory has no context. */
struct range {
  char *start;
  size_t bytes;
  CUcontext context;
  int file, exporter, exporters_file, users;
};
struct handle {
  int pid, file, gpu;
  size_t bytes;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MAX_GPUS];
static struct range ranges[MAX_RANGES];
static int range_count, visible[MAX_GPUS], visible_count, initialised_in;
static struct user *all_users;
static size_t pinned_bytes;
static __thread CUcontext stack[16];
static __thread int depth;
static __thread CUstreamCaptureMode capture_mode;
static int is_capturing;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

#define CHECK(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define ENTER CHECK(initialised_in == getpid(), NOT_INITIALIZED); \
  __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex)
#define IN_CONTEXT ENTER; CHECK(depth && stack[depth - 1]->users, INVALID_CONTEXT); \
  __attribute__((unused)) CUcontext current = stack[depth - 1]
#define IN_STREAM IN_CONTEXT; stream = stream ? stream : &current->default_stream; \
  CHECK(stream->context == current, INVALID_HANDLE)
#define CHECK_CAPTURE CHECK(!is_capturing || capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL, STREAM_CAPTURE_UNSUPPORTED)
#define CHECK_DEVICE(device) CHECK(device >= 0 && device < visible_count, INVALID_DEVICE)

static int is_set(const char *name, const char *value) {
  return getenv(name) && !strcmp(getenv(name), value);
}

static size_t mebibytes(const char *name, size_t usual) {
  return (getenv(name) ? (size_t)atol(getenv(name)) : usual) << 20;
}

static long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static struct range *range_of(const void *start, size_t bytes) {
  for (struct range *range = ranges; range < ranges + range_count; range++) {
    if (range->start <= (char *)start && (char *)start + bytes <= range->start + range->bytes) {
      return range;
    }
  }
  return NULL;
}

static int is_on(CUcontext context, CUdeviceptr start, size_t bytes) {
  struct range *range = range_of((void *)start, bytes);
  return range && range->context == context;
}

static int is_host(const void *start) {
  struct range *range = range_of(start, 1);
  return start && !(range && range->context);
}

static int is_pinned(const void *start, size_t bytes) { return is_host(start) && range_of(start, bytes); }

static int is_alive(int pid) {
  char path[64], target[8];
  sprintf(path, "/proc/%d/exe", pid);
  return readlink(path, target, sizeof target) > 0;
}

static void note(const char *kind, int gpu, size_t bytes) {
  int log = getenv("FAKE_CUDA_LOG") ? open(getenv("FAKE_CUDA_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600) : -1;
  if (log >= 0) {
    dprintf(log, "%d %s %d %zu %d\n", getpid(), kind, gpu, bytes, gettid() == getpid());
    close(log);
  }
}

static CUresult enqueue(CUstream stream, void *to, const void *from, size_t bytes, long us) {
  struct range *source = bytes ? range_of(from, bytes) : NULL;
  struct work *work = malloc(sizeof *work);
  long start_us = stream->first && stream->last->due_us > now_us() ? stream->last->due_us : now_us();
  *work = (struct work){NULL, ++stream->queued, start_us + us, to, (char *)from, bytes, source ? source->exporter : 0};
  *(stream->first ? &stream->last->next : &stream->first) = work;
  stream->last = work;
  return CUDA_SUCCESS;
}

static CUresult run(CUstream stream, long until, int waits) {
  while (stream->done < until) {
    struct work *work = stream->first;
    long early_us = work->due_us - now_us();
    if (early_us > 0) {
      CHECK(waits, NOT_READY);
      pthread_mutex_unlock(&mutex);
      usleep(early_us);
      pthread_mutex_lock(&mutex);
      continue;
    }
    if (work->exporter && !is_alive(work->exporter)) {
      memset(work->to, POISON, work->bytes);
    } else if (work->bytes) {
      memcpy(work->to, work->from, work->bytes);
    }
    if (work->frees_source) free(work->from);
    stream->first = work->next;
    stream->done = work->number;
    free(work);
  }
  return CUDA_SUCCESS;
}

static CUresult await(CUstream stream, long until) {
  note("wait", stream->context->gpu, 1);
  return run(stream, until, 1);
}

/* Returns the bytes in use on that GPU, and counts its processes. */
static size_t use_of(int gpu, int *processes) {
  size_t bytes = 0;
  for (struct user *user = all_users; user < all_users + MAX_USERS; user++) {
    if (user->pid && user->gpu == gpu + 1 && is_alive(user->pid)) {
      bytes += user->bytes;
      ++*processes;
    }
  }
  return bytes;
}

static size_t free_on(CUcontext context) {
  int processes = 0;
  return mebibytes("FAKE_CUDA_MIB", 4096) - use_of(context->gpu, &processes);
}

static char *map(int file, size_t bytes) {
  return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(suffix) case CUDA_ERROR_##suffix: *name = "CUDA_ERROR_" #suffix; return CUDA_SUCCESS
  switch (error) {
    NAME(NO_DEVICE); NAME(OUT_OF_MEMORY); NAME(NOT_SUPPORTED); NAME(INVALID_CONTEXT);
    NAME(INVALID_HANDLE); NAME(INVALID_VALUE); NAME(INVALID_DEVICE); NAME(NOT_INITIALIZED);
    NAME(DEVICE_UNAVAILABLE);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuInit(unsigned flags) {
  CHECK(!flags, INVALID_VALUE);
  CHECK(!initialised_in || initialised_in == getpid(), NOT_INITIALIZED);
  if (!initialised_in) {
    int gpus = getenv("FAKE_CUDA_GPUS") ? atoi(getenv("FAKE_CUDA_GPUS")) : 2;
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    for (chosen = chosen ? chosen : "01234567"; *chosen; chosen++) {
      int gpu = *chosen - '0';
      if (gpu >= 0 && gpu < gpus) {
        contexts[gpu] = (struct CUctx_st){.gpu = gpu, .default_stream.context = &contexts[gpu]};
        visible[visible_count++] = gpu;
      }
    }
    CHECK(visible_count, NO_DEVICE);
    char path[4096];
    snprintf(path, sizeof path, "%s.users", getenv("FAKE_CUDA_LOG"));
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(file >= 0 && !ftruncate(file, MAX_USERS * sizeof *all_users), NO_DEVICE);
    all_users = (struct user *)map(file, MAX_USERS * sizeof *all_users);
    close(file);
    initialised_in = getpid();
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { ENTER; *count = visible_count; return CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int number) {
  ENTER; CHECK_DEVICE(number);
  *device = number;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  ENTER; CHECK_DEVICE(device);
  for (int i = 0; i < 16; i++) uuid->bytes[i] = 0x80 + 16 * visible[device] + i;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER; CHECK_DEVICE(device);
  *context = &contexts[visible[device]];
  if (!(*context)->users) {
    int processes = 0;
    use_of(visible[device], &processes);
    CHECK(!(processes && is_set("FAKE_CUDA_MODE", "exclusive")), DEVICE_UNAVAILABLE);
    struct user *user = all_users;
    while (!__sync_bool_compare_and_swap(&user->pid, 0, getpid())) {
      CHECK(++user < all_users + MAX_USERS, OUT_OF_MEMORY);
    }
    user->gpu = visible[device] + 1;
    (*context)->user = user;
    note("open", visible[device], 1);
  }
  (*context)->users++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER; CHECK_DEVICE(device); CHECK(contexts[visible[device]].users, INVALID_CONTEXT);
  CUcontext context = &contexts[visible[device]];
  if (!--context->users) {
    note("leave", context->gpu, 1);
    context->user->gpu = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER; CHECK(context >= contexts && context < contexts + MAX_GPUS && depth < 16, INVALID_CONTEXT);
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  IN_CONTEXT;
  *context = current;
  depth--;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CHECK(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
  CUstreamCaptureMode old = capture_mode;
  capture_mode = *mode;
  *mode = old;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
  IN_CONTEXT;
  *total = mebibytes("FAKE_CUDA_MIB", 4096);
  *free_bytes = free_on(current);
  return CUDA_SUCCESS;
}

static CUresult keep(struct range range) {
  CHECK(range.start != MAP_FAILED && range_count < MAX_RANGES, OUT_OF_MEMORY);
  ranges[range_count++] = range;
  return CUDA_SUCCESS;
}

static CUresult forget(struct range *range) {
  munmap(range->start, range->bytes);
  if (range->file >= 0) close(range->file);
  *range = ranges[--range_count];
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  IN_CONTEXT; CHECK_CAPTURE; CHECK(bytes, INVALID_VALUE);
  CHECK(bytes <= free_on(current), OUT_OF_MEMORY);
  int file = bytes < 2 << 20 ? -1 : memfd_create("fake-gpu", MFD_CLOEXEC);
  CHECK(file < 0 || !ftruncate(file, bytes), OUT_OF_MEMORY);
  current->user->bytes += bytes;
  note("allocate", current->gpu, bytes);
  *address = (CUdeviceptr)map(file, bytes);
  return keep((struct range){(char *)*address, bytes, current, file});
}

CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT;
  struct range *range = range_of((void *)address, 1);
  CHECK(range && range->start == (char *)address && range->context && !range->exporter, INVALID_VALUE);
  if (range->users) memset(range->start, POISON, range->bytes);
  range->context->user->bytes -= range->bytes;
  note("free", range->context->gpu, range->bytes);
  return forget(range);
}

CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags) {
  IN_CONTEXT; CHECK_CAPTURE; CHECK(bytes && flags <= CU_MEMHOSTALLOC_PORTABLE, INVALID_VALUE);
  CHECK(pinned_bytes + bytes <= mebibytes("FAKE_CUDA_PINNED_MIB", 4096), OUT_OF_MEMORY);
  pinned_bytes += bytes;
  *start = map(-1, bytes);
  return keep((struct range){*start, bytes, NULL, -1});
}

CUresult cuMemFreeHost(void *start) {
  IN_CONTEXT; CHECK(is_pinned(start, 1), INVALID_VALUE);
  pinned_bytes -= range_of(start, 1)->bytes;
  return forget(range_of(start, 1));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
  IN_CONTEXT;
  struct range *range = range_of((void *)address, 1);
  CHECK(is_on(current, address, 1) && range->start == (char *)address && range->file >= 0, INVALID_VALUE);
  range->users = 1;
  struct handle own = {getpid(), range->file, current->gpu, range->bytes};
  memset(handle, 0, sizeof *handle);
  memcpy(handle->reserved + sizeof *handle - sizeof own, &own, sizeof own);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
  IN_CONTEXT; CHECK(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, INVALID_VALUE);
  CHECK(!is_set("FAKE_CUDA_IPC", "fails"), NOT_SUPPORTED);
  struct handle theirs;
  memcpy(&theirs, handle.reserved + sizeof handle - sizeof theirs, sizeof theirs);
  CHECK(theirs.pid != getpid() && theirs.gpu == current->gpu, INVALID_CONTEXT);
  for (struct range *range = ranges; range < ranges + range_count; range++) {
    if (range->exporter == theirs.pid && range->exporters_file == theirs.file) {
      range->users++;
      *address = (CUdeviceptr)range->start;
      return CUDA_SUCCESS;
    }
  }
  char path[64];
  sprintf(path, "/proc/%d/fd/%d", theirs.pid, theirs.file);
  int file = open(path, O_RDWR | O_CLOEXEC);
  CHECK(file >= 0, INVALID_HANDLE);
  *address = (CUdeviceptr)map(is_set("FAKE_CUDA_IPC", "zeros") ? -1 : file, theirs.bytes);
  note("import", current->gpu, theirs.bytes);
  return keep((struct range){(char *)*address, theirs.bytes, current, file, theirs.pid, theirs.file, 1});
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  IN_CONTEXT;
  struct range *range = range_of((void *)address, 1);
  CHECK(is_on(current, address, 1) && range->exporter, INVALID_VALUE);
  note("close", current->gpu, range->bytes);
  return --range->users ? CUDA_SUCCESS : forget(range);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  IN_STREAM; CHECK(is_on(current, to, bytes) && is_host(from), INVALID_VALUE);
  note(is_pinned(from, bytes) ? "upload" : "pageable", current->gpu, bytes);
  if (is_pinned(from, bytes)) return enqueue(stream, (void *)to, from, bytes, COPY_US);
  await(stream, stream->queued);
  enqueue(stream, (void *)to, memcpy(malloc(bytes), from, bytes), bytes, COPY_US);
  stream->last->frees_source = 1;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_STREAM; CHECK(is_on(current, from, bytes) && is_host(to), INVALID_VALUE);
  note("download", current->gpu, bytes);
  enqueue(stream, to, (void *)from, bytes, COPY_US);
  return is_pinned(to, bytes) ? CUDA_SUCCESS : await(stream, stream->queued);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_STREAM; CHECK(is_on(current, to, bytes) && is_on(current, from, bytes), INVALID_VALUE);
  note("copy", current->gpu, bytes);
  return enqueue(stream, (void *)to, (void *)from, bytes, COPY_US);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  IN_CONTEXT; CHECK(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  *stream = calloc(1, sizeof **stream);
  (*stream)->context = current;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) { IN_STREAM; return await(stream, stream->queued); }

CUresult cuStreamDestroy(CUstream stream) {
  IN_STREAM; CHECK(!stream->first, INVALID_VALUE);
  stream->context = NULL;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  IN_CONTEXT; CHECK(flags == (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
  *event = calloc(1, sizeof **event);
  (*event)->context = current;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_STREAM; CHECK(event->context == current, INVALID_HANDLE);
  event->stream = stream;
  event->after = stream->queued;
  return CUDA_SUCCESS;
}

static CUresult reach(CUevent event, int waits) {
  IN_CONTEXT; CHECK_CAPTURE; CHECK(event->context == current && event->stream, INVALID_HANDLE);
  return waits ? await(event->stream, event->after) : run(event->stream, event->after, 0);
}

CUresult cuEventQuery(CUevent event) { return reach(event, 0); }

CUresult cuEventSynchronize(CUevent event) { return reach(event, 1); }

CUresult cuEventDestroy(CUevent event) {
  IN_CONTEXT; CHECK(event->context == current, INVALID_HANDLE);
  free(event);
  return CUDA_SUCCESS;
}

/* The rest is for the tests themselves. */

/* Runs what is queued, so that the caller can stand in for the next kernel. It is not a wait. */
CUresult fakeRun(CUstream stream) { IN_STREAM; return run(stream, stream->queued, 1); }

CUresult fakeKernel(long us, CUstream stream) { IN_STREAM; return enqueue(stream, NULL, NULL, 0, us); }

/* From now on, threads in the global capture mode may not allocate or ask about an event. */
CUresult fakeBeginCapture(void) { ENTER; is_capturing = 1; return CUDA_SUCCESS; }

int fakeIsPinned(const void *start) {
  __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex);
  return is_pinned(start, 1);
}

/* Returns the number of the device that has that address, or -1. */
int fakeDeviceOf(const void *start) {
  __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex);
  struct range *range = range_of(start, 1);
  for (int device = 0; range && device < visible_count; device++) {
    if (range->context == &contexts[visible[device]]) return device;
  }
  return -1;
}
