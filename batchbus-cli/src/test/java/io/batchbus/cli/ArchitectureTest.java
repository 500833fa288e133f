package io.batchbus.cli;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideOutsideOfPackages;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
  private static final JavaClasses CODE =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .importPackages("io.batchbus");

  @Test
  void packagesHaveNoCycles() {
    slices().matching("io.(**)").should().beFreeOfCycles().check(CODE);
  }

  /** From the bottom up. A package, with its subpackages, uses only those of earlier lines. */
  @Test
  void layersUseOnlyThoseBelow() {
    requireLayers(
        "io.batchbus.",
        "os text device",
        "source batch",
        "planner protocol",
        "spec reader",
        "server",
        "producer",
        "pipeline",
        "serve",
        "cli");
    requireLayers("io.batchbus.planner.", "order", "draw", "plan", "lease", "free lockstep shard");
    requireLayers(
        "io.batchbus.server.",
        "connection pool",
        "remote",
        "source",
        "order gpu",
        "group",
        "metrics");
  }

  private static void requireLayers(String parent, String... lines) {
    List<String> all = Stream.of(lines).flatMap(line -> Stream.of(line.split(" "))).toList();
    List<String> below = new ArrayList<>();
    for (String line : lines) {
      for (String own : line.split(" ", -1)) {
        String[] others =
            all.stream()
                .filter(other -> !other.equals(own) && !below.contains(other))
                .map(other -> parent + other + "..")
                .toArray(String[]::new);
        noClasses()
            .that()
            .resideInAPackage(parent + own + "..")
            .should()
            .dependOnClassesThat()
            .resideInAnyPackage(others)
            .check(CODE);
      }
      below.addAll(List.of(line.split(" ")));
    }
  }

  @Test
  void groupsAndSampleOrdersKnowNoSocketOrThread() {
    noClasses()
        .that()
        .resideInAnyPackage("io.batchbus.server.group", "io.batchbus.server.order")
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\.(util\\.concurrent|lang\\.(Thread|System)).*|io\\.batchbus\\.(os|server\\.connection).*")
        .check(CODE);
  }

  /** The JVM ignores a compiler flag that matches nothing, and the server is then slower. */
  @Test
  void theLaunchersCompilerFlagsNameCodeThatExists() throws IOException {
    List<String> names =
        Pattern.compile("io\\.batchbus(\\.\\w+)+")
            .matcher(Files.readString(Path.of("../scripts/launch")))
            .results()
            .map(MatchResult::group)
            .toList();
    assertFalse(names.isEmpty());
    for (String name : names) {
      assertTrue(CODE.contain(name) || CODE.containPackage(name), name);
    }
  }

  @Test
  void theCoreNeedsOnlyTheJdk() {
    String[] above =
        Stream.of(
                "pipeline",
                "serve",
                "s3",
                "parquet",
                "arrow",
                "ffmpeg",
                "onnx",
                "cuda",
                "cluster",
                "cli")
            .map("io.batchbus.%s.."::formatted)
            .toArray(String[]::new);
    classes()
        .that()
        .resideOutsideOfPackages(above)
        .should()
        .onlyDependOnClassesThat(
            resideInAnyPackage("io.batchbus..", "java..", "org.jspecify..")
                .and(resideOutsideOfPackages(above))
                .and(resideOutsideOfPackages("java.awt..")))
        .check(CODE);
  }

  @Test
  void thePlannerHasNoThreadClockOrIo() {
    noClasses()
        .that()
        .resideInAPackage("io.batchbus.planner..")
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\.(io|nio|time|util\\.concurrent|lang\\.(Thread|System|foreign)).*|io\\.batchbus\\.(os|protocol|server).*")
        .check(CODE);
  }

  @Test
  void onlyStorageAndTheClusterUseTheNetwork() {
    noClasses()
        .that()
        .resideOutsideOfPackages("io.batchbus.pipeline.storage", "io.batchbus.cluster")
        .and()
        .doNotHaveSimpleName("MetricsCommand")
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java\\.net\\.(?!URI$).*|io\\.grpc\\..*")
        .check(CODE);
  }

  @Test
  void nothingOpensSocketsByItselfOrUsesSerialisationOrUnsafe() {
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\..*(ServerSocket|SocketChannel).*|java\\.io\\.ObjectInput.*|.*\\.Unsafe")
        .check(CODE);
  }
}
