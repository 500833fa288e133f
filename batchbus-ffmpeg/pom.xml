<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.batchbus</groupId>
    <artifactId>batchbus-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>batchbus-ffmpeg</artifactId>
  <name>batchbus-ffmpeg</name>
  <description>Decodes audio and video.</description>

  <properties>
    <ffmpeg.version>8.0.1-1.5.13</ffmpeg.version>
    <bundled.licenses>licenses/**</bundled.licenses>
    <unpacked>${project.build.directory}/unpacked</unpacked>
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
  </dependencies>

  <build>
    <plugins>
      <!-- This module's jar holds the native libraries, once Retarget.java has changed them. -->
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <phase>generate-resources</phase>
            <goals>
              <goal>unpack</goal>
            </goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.bytedeco</groupId>
                  <artifactId>ffmpeg</artifactId>
                  <version>${ffmpeg.version}</version>
                  <classifier>${bytedeco.platform}</classifier>
                </artifactItem>
                <artifactItem>
                  <groupId>org.bytedeco</groupId>
                  <artifactId>javacpp</artifactId>
                  <version>1.5.13</version>
                  <classifier>${bytedeco.platform}</classifier>
                </artifactItem>
              </artifactItems>
              <includes>**/lib*avcodec.*,**/lib*avformat.*,**/lib*avutil.*,**/lib*swresample.*,**/lib*swscale.*,**/libjnijavacpp.so</includes>
              <outputDirectory>${unpacked}</outputDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <executions>
          <execution>
            <phase>process-resources</phase>
            <goals>
              <goal>exec</goal>
            </goals>
            <configuration>
              <executable>bash</executable>
              <arguments>
                <argument>src/main/native/build.sh</argument>
                <argument>${unpacked}</argument>
                <argument>${project.build.outputDirectory}</argument>
              </arguments>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
