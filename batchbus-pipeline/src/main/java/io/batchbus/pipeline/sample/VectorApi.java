package io.batchbus.pipeline.sample;

/**
 * Finds the Vector API. A JVM that starts with its module prints a warning and starts slowly, so
 * the launcher instead lets this class load it, once it is needed.
 */
public final class VectorApi {
  private static final String MODULE = "jdk.incubator.vector";
  private static final boolean IS_LOADED =
      ModuleLayer.boot().findModule(MODULE).isPresent() || load();

  private VectorApi() {}

  /** The first call may take some milliseconds. */
  public static boolean isLoaded() {
    return IS_LOADED;
  }

  private static boolean load() {
    try {
      Class.forName("jdk.internal.module.Modules")
          .getMethod("loadModule", String.class)
          .invoke(null, MODULE);
      return true;
    } catch (ReflectiveOperationException _) {
      return false; // It is another program's JVM.
    }
  }
}
