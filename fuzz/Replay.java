package io.batchbus.fuzz;

import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Replay CLASS FILE...: gives each file to a fuzz target, without Jazzer. */
public final class Replay {
  public static void main(String[] arguments) throws Exception {
    Method target = Class.forName(arguments[0]).getMethod("fuzzerTestOneInput", byte[].class);
    for (String file : List.of(arguments).subList(1, arguments.length)) {
      System.err.println("Running: " + file);
      target.invoke(null, (Object) Files.readAllBytes(Path.of(file)));
    }
  }
}
