package io.batchbus.cli;

import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAnyPackage;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideOutsideOfPackages;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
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

  @Test
  void theCoreNeedsOnlyTheJdk() {
    String[] above =
        Stream.of("pipeline", "serve", "s3", "parquet", "ffmpeg", "onnx", "cuda", "cluster", "cli")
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
