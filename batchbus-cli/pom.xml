<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.batchbus</groupId>
    <artifactId>batchbus-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>batchbus-cli</artifactId>
  <description>The batchbus command.</description>

  <dependencies>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-cluster</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-cuda</artifactId>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-pipeline</artifactId>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-s3</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-parquet</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-ffmpeg</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-onnx</artifactId>
      <version>${project.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>info.picocli</groupId>
      <artifactId>picocli</artifactId>
      <version>4.7.7</version>
    </dependency>
    <dependency>
      <groupId>com.tngtech.archunit</groupId>
      <artifactId>archunit</artifactId>
      <version>1.5.1</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <scope>runtime</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
      </plugin>
    </plugins>
  </build>
</project>
