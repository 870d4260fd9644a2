<?xml version="1.0" encoding="UTF-8"?>
<!--
  The Java side of the compatibility tests, the demo and the benchmark. One build serves one Redisson version:

    mvn -Dredisson.version=3.21.3 compiler:compile dependency:build-classpath

  src/main/java compiles against every version, src/redisson-VERSION/java against that version alone.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>redisson-lock</groupId>
  <artifactId>compat</artifactId>
  <version>0</version>

  <properties>
    <redisson.version>4.9.0</redisson.version>
    <slf4j.version>2.0.20</slf4j.version>
    <output>${project.basedir}/target/${redisson.version}</output>
    <maven.compiler.release>25</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>${redisson.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>${slf4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>${slf4j.version}</version>
    </dependency>
    <!-- For the timestamp pattern. Jedis, because Lettuce would replace the Netty that Redisson asks for. -->
    <dependency>
      <groupId>org.springframework.data</groupId>
      <artifactId>spring-data-redis</artifactId>
      <version>4.2.1</version>
    </dependency>
    <dependency>
      <groupId>redis.clients</groupId>
      <artifactId>jedis</artifactId>
      <version>8.0.2</version>
    </dependency>
  </dependencies>

  <profiles>
    <!-- For JsonJacksonCodec. Older versions of Redisson bring a Jackson of their own. -->
    <profile>
      <id>jackson</id>
      <activation>
        <property>
          <name>redisson.version</name>
          <value>4.9.0</value>
        </property>
      </activation>
      <dependencies>
        <dependency>
          <groupId>com.fasterxml.jackson.core</groupId>
          <artifactId>jackson-databind</artifactId>
          <version>2.23.1</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <directory>${output}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration>
          <compileSourceRoots>
            <root>${project.basedir}/src/main/java</root>
            <root>${project.basedir}/src/redisson-${redisson.version}/java</root>
          </compileSourceRoots>
          <proc>none</proc>
          <showWarnings>true</showWarnings>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <!-- The two left out judge the dependencies' jars, not these sources. -->
            <arg>-Xlint:all,-classfile,-path</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <outputFile>${output}/classpath</outputFile>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
