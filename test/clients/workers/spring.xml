<?xml version="1.0" encoding="UTF-8"?>
<!-- Nothing is built from this file. It lists the jars that Retrier.java needs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>fairway</groupId>
  <artifactId>spring-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka</artifactId>
      <version>4.1.3</version>
    </dependency>
  </dependencies>
</project>
