<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.batchbus</groupId>
    <artifactId>batchbus-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>batchbus-ffmpeg</artifactId>
  <description>Decodes audio and video.</description>

  <properties>
    <ffmpeg.version>8.0.1-1.5.13</ffmpeg.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.batchbus</groupId>
      <artifactId>batchbus-pipeline</artifactId>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>ffmpeg</artifactId>
      <version>${ffmpeg.version}</version>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>ffmpeg</artifactId>
      <version>${ffmpeg.version}</version>
      <classifier>${bytedeco.platform}</classifier>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>1.5.13</version>
      <classifier>${bytedeco.platform}</classifier>
      <scope>runtime</scope>
    </dependency>
  </dependencies>
</project>
