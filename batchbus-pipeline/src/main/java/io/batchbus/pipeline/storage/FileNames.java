package io.batchbus.pipeline.storage;

import java.util.Locale;
import java.util.Set;

/** What a file's name says about it. */
public final class FileNames {
  private static final Set<String> JUNK =
      Set.of(
          "__MACOSX",
          "__pycache__",
          "@eaDir",
          "$RECYCLE.BIN",
          "lost+found",
          "System Volume Information");

  private FileNames() {}

  /** Returns the folder of a path or a URL, with its last slash, and without any secret. */
  public static String folderOf(String path) {
    String shown = Blob.shown(path);
    return shown.substring(0, shown.lastIndexOf('/') + 1);
  }

  /** Returns the name of the file at a path or a URL. */
  public static String nameOf(String path) {
    String shown = Blob.shown(path);
    return shown.substring(shown.lastIndexOf('/') + 1);
  }

  /** Returns a file's name without its suffix. */
  public static String stem(String name) {
    return name.lastIndexOf('.') < 0 ? name : name.substring(0, name.lastIndexOf('.'));
  }

  public static String suffix(String name) {
    int dot = name.lastIndexOf('.');
    return dot < 0 ? "" : name.substring(dot + 1).toLowerCase(Locale.ROOT);
  }

  /** Returns a member's path in an archive, without a leading slash or dot. */
  public static String relative(String path) {
    int start = 0;
    while (path.startsWith("/", start) || path.startsWith("./", start)) {
      start++;
    }
    return path.substring(start);
  }

  /** Returns whether any part of a relative path is what systems leave lying about. */
  public static boolean isJunk(String path) {
    for (String part : path.split("/", -1)) {
      if (JUNK.contains(part)
          || (part.startsWith(".") && !part.equals(".") && !part.equals(".."))) {
        return true;
      }
    }
    return false;
  }
}
