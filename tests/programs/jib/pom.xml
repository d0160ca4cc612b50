<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.jvmpods</groupId>
  <artifactId>orders</artifactId>
  <version>1.4</version>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <build>
    <plugins>
      <plugin>
        <groupId>com.google.cloud.tools</groupId>
        <artifactId>jib-maven-plugin</artifactId>
        <version>3.5.2</version>
        <configuration>
          <allowInsecureRegistries>true</allowInsecureRegistries>
          <from>
            <image>${env.REGISTRY}/distroless:21</image>
          </from>
          <to>
            <image>${env.REGISTRY}/orders:${tag}</image>
          </to>
          <container>
            <jvmFlags>
              <jvmFlag>-Dedition=${edition}</jvmFlag>
              <jvmFlag>-Xmx64m</jvmFlag>
              <jvmFlag>-XX:+UseSerialGC</jvmFlag>
              <jvmFlag>-XX:TieredStopAtLevel=1</jvmFlag>
            </jvmFlags>
            <args>
              <arg>--region=all</arg>
            </args>
            <environment>
              <orders.batch>50</orders.batch>
            </environment>
            <user>nonroot</user>
            <workingDirectory>/home/nonroot</workingDirectory>
          </container>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
