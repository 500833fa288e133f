<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.batchbus</groupId>
    <artifactId>batchbus-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>batchbus-core</artifactId>
  <name>batchbus-core</name>
  <description>Protocol, shared memory, planner, server and the Java reader.</description>

  <properties>
    <no-javadoc.phase>none</no-javadoc.phase>
    <!-- The planner's simulations run long enough for the optimising compiler. -->
    <test.jvm.compiler/>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-javadoc-plugin</artifactId>
      </plugin>
    </plugins>
  </build>
</project>
