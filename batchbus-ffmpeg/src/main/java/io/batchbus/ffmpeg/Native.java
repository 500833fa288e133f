package io.batchbus.ffmpeg;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.BundledLibraries;
import io.batchbus.os.linux.Platform;
import io.batchbus.os.linux.PrivateFolder;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.bytedeco.ffmpeg.global.avformat;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.ffmpeg.global.swresample;
import org.bytedeco.ffmpeg.global.swscale;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;

/** Loads FFmpeg's libraries, and wraps their memory and error codes. */
final class Native {
  private static final int MESSAGE_BYTES = 128;
  private static final String FOLDER_PROPERTY = "org.bytedeco.javacpp.cachedir";

  private static boolean isLoaded;

  private Native() {}

  /** Leaves out avdevice, which needs libraries for sound cards and screens. */
  static synchronized void load() {
    if (isLoaded) {
      return;
    }
    // JavaCPP would take the stream's shared memory for a leak of its own.
    System.getProperties().putIfAbsent("org.bytedeco.javacpp.maxPhysicalBytes", "0");
    if (System.getProperty(FOLDER_PROPERTY) == null) { // JavaCPP would unpack into the home folder.
      Path folder =
          Path.of(System.getProperty("java.io.tmpdir"), "batchbus-libraries-" + Platform.userId());
      String remedy = "Name another temporary folder: JDK_JAVA_OPTIONS=-Djava.io.tmpdir=DIR";
      System.setProperty(
          FOLDER_PROPERTY,
          PrivateFolder.require(folder, "FFmpeg's folder " + Printable.of(folder), remedy)
              .toString());
    }
    try {
      new BundledLibraries(Native.class).load("libshim.so");
      Stream.of(avformat.class, swresample.class, swscale.class).forEach(Loader::load);
    } catch (LinkageError | IllegalArgumentException e) {
      throw new BatchbusException(
          "cannot load FFmpeg (%s). It needs glibc 2.28, libstdc++, and a temporary folder that allows programs and has 100 MB free. Set TMPDIR to one"
              .formatted(Printable.of(e)),
          e);
    }
    avutil.av_log_set_level(avutil.AV_LOG_QUIET);
    isLoaded = true;
  }

  static MemorySegment memory(Pointer pointer, long bytes) {
    return MemorySegment.ofAddress(pointer.address()).reinterpret(bytes);
  }

  static BytePointer pointer(MemorySegment memory) {
    return new BytePointer(memory.asByteBuffer());
  }

  static BadSampleException fault(String what, int code) {
    byte[] text = new byte[MESSAGE_BYTES];
    avutil.av_strerror(code, text, text.length);
    return new BadSampleException(what + ": " + MemorySegment.ofArray(text).getString(0));
  }

  static int check(int result, String what) throws BadSampleException {
    if (result < 0) {
      throw fault(what, result);
    }
    return result;
  }
}
