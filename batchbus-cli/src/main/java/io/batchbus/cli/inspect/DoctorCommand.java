package io.batchbus.cli.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.cuda.CudaProvider;
import io.batchbus.device.NvidiaSmi;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.os.linux.Platform;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.stage.Models;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.lang.module.ModuleFinder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;

/** {@code batchbus doctor}: checks that this machine can run Batchbus. */
@Command(
    name = "doctor",
    description = "Check Java, the native libraries, memory limits and the GPU.")
public final class DoctorCommand implements Callable<Integer> {
  private static final long COMFORTABLE_BYTES = 1L << 30;
  private static final long MIN_BYTES = 128L << 20;
  private static final long ADDRESS_BYTES = 64L << 30;
  private static final int MIN_FILES = 1024;
  private static final int MIN_PROCESSES = 1024;

  /** Something works, but not as well as it could. */
  private static final class Note extends RuntimeException {
    private static final long serialVersionUID = 1;

    Note(String message) {
      super(message);
    }
  }

  private int errors;

  @Override
  public Integer call() {
    check("System", DoctorCommand::system);
    check("Java", DoctorCommand::java);
    check(
        "Images",
        () -> {
          ImageDecoder.loadLibraries();
          return "the decoders load";
        });
    check(
        "Audio, video",
        () -> {
          Codecs.load().newDecoders().close();
          return "FFmpeg loads";
        });
    check("Models", () -> "ONNX Runtime " + Models.load().version());
    check("Memory", DoctorCommand::memory);
    check("Limits", DoctorCommand::limits);
    check("Sockets", DoctorCommand::sockets);
    check("Cache", DoctorCommand::cache);
    check("GPU", DoctorCommand::gpu);
    System.out.printf(
        "%n%s%n",
        errors == 0 ? "Batchbus can run here." : Units.count(errors, "thing") + " to mend.");
    return errors == 0 ? 0 : 1;
  }

  private void check(String name, Supplier<String> test) {
    try {
      print("ok", name, test.get());
    } catch (Note e) {
      print("note", name, e.getMessage());
    } catch (BatchbusException | LinkageError e) {
      errors++;
      print("FAIL", name, e.getMessage());
    }
  }

  private static void print(String verdict, String name, @Nullable String detail) {
    System.out.printf("%-6s%-14s%s%n", verdict, name, Printable.of(String.valueOf(detail)));
  }

  private static String system() {
    Platform.requireLinux();
    return "Linux %s on %s, %s"
        .formatted(
            System.getProperty("os.version"),
            System.getProperty("os.arch"),
            Units.count(Runtime.getRuntime().availableProcessors(), "core"));
  }

  private static String java() {
    String found = "%s in %s".formatted(Runtime.version(), System.getProperty("java.home"));
    if (ModuleFinder.ofSystem().find("jdk.incubator.vector").isEmpty()) {
      throw new BatchbusException(found + " lacks the Vector API. Set JAVA_HOME to a whole JDK 25");
    }
    if (System.getProperty("os.arch").equals("amd64") && !read("/proc/cpuinfo").contains(" avx2")) {
      throw new Note(
          found
              + ". The processor shows no AVX2, so resizing is slower. In a virtual machine, pass the host's CPU through");
    }
    return found;
  }

  private static String memory() {
    long free = FreeMemory.bytes();
    String found = Units.bytes(free) + " are free, within any container's or batch job's limit";
    if (free < MIN_BYTES) {
      throw new BatchbusException(found + ". Free some, or raise that limit");
    }
    try (MemoryFile probe = new MemoryFile("batchbus-doctor", 1)) {
      if (!probe.reserve(0, 1)) {
        throw new BatchbusException(
            "no shared memory can be had. Free some, or raise the container's limit");
      }
    }
    if (free < COMFORTABLE_BYTES) {
      throw new Note(found + ". Streams will keep few batches ready; 1 GiB is comfortable");
    }
    return found;
  }

  private static String limits() {
    if (ProcessLimits.of("address space") < ADDRESS_BYTES) {
      throw new Note(
          "the address space is limited to %s, and jobs map the whole pool. Raise ulimit -v, or serve with less --memory"
              .formatted(Units.bytes(ProcessLimits.of("address space"))));
    }
    if (ProcessLimits.of("file size") < ADDRESS_BYTES) {
      throw new BatchbusException(
          "files are limited to %s, and so is shared memory. Run: ulimit -f unlimited"
              .formatted(Units.bytes(ProcessLimits.of("file size"))));
    }
    if (ProcessLimits.of("open files") < MIN_FILES) {
      throw new Note(
          "only %d files may be open, which limits jobs and fetchers. Run: ulimit -n 4096"
              .formatted(ProcessLimits.of("open files")));
    }
    if (ProcessLimits.of("processes") < MIN_PROCESSES) {
      throw new Note(
          "only %d processes and threads may run, and a server of remote data takes over 100. Run: ulimit -u 4096"
              .formatted(ProcessLimits.of("processes")));
    }
    return "address space, file size, open files and processes are enough";
  }

  private static String read(String file) {
    try {
      return Files.readString(Path.of(file));
    } catch (IOException e) {
      throw new BatchbusException("cannot read %s. Mount /proc".formatted(file), e);
    }
  }

  private static String sockets() {
    StreamDirectory directory = StreamDirectory.ofUser();
    directory
        .reservation("doctor-" + ProcessHandle.current().pid())
        .ifPresent(NameReservation::close);
    return "the folder is private, and has " + Units.count(directory.running().size(), "stream");
  }

  private static String cache() {
    Path folder =
        Objects.requireNonNull(
            new CacheFolder(Optional.empty(), "", _ -> {}).path().toAbsolutePath().getParent());
    Path existing =
        Stream.iterate(folder, Objects::nonNull, Path::getParent)
            .filter(Files::exists)
            .findFirst()
            .orElseThrow();
    if (!Files.isDirectory(existing) || !Files.isWritable(existing)) {
      throw new Note(
          "cannot write to %s, so remote sources are fetched in every epoch. Set BATCHBUS_CACHE_DIR"
              .formatted(folder));
    }
    return "%s has %s free".formatted(folder, Units.bytes(existing.toFile().getUsableSpace()));
  }

  private static String gpu() {
    try { // It opens none, since that may be another job's.
      return "the driver works, and its first GPU is " + new CudaProvider().idOf("cuda");
    } catch (BatchbusException e) {
      if (NvidiaSmi.find().isPresent()) {
        throw e;
      }
      throw new Note(
          "none was found, which matters only for device=\"cuda\". In a container, pass --gpus");
    }
  }
}
