<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.batchbus</groupId>
    <artifactId>batchbus-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>batchbus-onnx</artifactId>
  <name>batchbus-onnx</name>
  <description>Runs frozen ONNX models as steps of a recipe.</description>

  <dependencies>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-pipeline</artifactId>
    </dependency>
    <dependency>
      <groupId>com.microsoft.onnxruntime</groupId>
      <artifactId>onnxruntime</artifactId>
      <version>1.29.0</version>
    </dependency>
  </dependencies>
</project>
