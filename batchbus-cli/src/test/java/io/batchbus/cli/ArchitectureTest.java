package io.batchbus.cli;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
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
    classes()
        .that()
        .resideOutsideOfPackages(
            "io.batchbus.pipeline..", "io.batchbus.cuda..", "io.batchbus.cli..")
        .should()
        .onlyDependOnClassesThat()
        .resideOutsideOfPackages(
            "io.batchbus.pipeline..",
            "io.batchbus.cuda..",
            "io.batchbus.cli..",
            "picocli..",
            "java.awt..",
            "jdk..")
        .check(CODE);
  }

  @Test
  void thePlannerHasNoThreadClockOrIo() {
    noClasses()
        .that()
        .resideInAPackage("io.batchbus.planner")
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\.(io|nio|time|util\\.concurrent|lang\\.(Thread|System|foreign)).*|io\\.batchbus\\.(linux|protocol|server).*")
        .check(CODE);
  }

  @Test
  void nothingUsesTheNetworkSerialisationOrUnsafe() {
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            "java\\.net\\..*|java\\.nio\\.channels\\..*Socket.*|java\\.io\\.ObjectInput.*|.*\\.Unsafe")
        .check(CODE);
  }
}
