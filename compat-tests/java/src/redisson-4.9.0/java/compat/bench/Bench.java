package compat.bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.yaml.snakeyaml.Yaml;

/** The benchmark's Java worker process. The driver's {@code wire.rs} defines what it reads and writes. */
public final class Bench {
    private Bench() {}

    public static void main(String[] args) {
        int status = 0;
        try {
            serve();
        } catch (Exception | OutOfMemoryError e) {
            e.printStackTrace();
            status = 1;
        }
        // Redisson's threads would keep the JVM alive.
        System.exit(status);
    }

    private static void serve() throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        // JSON is YAML, and Redisson brings this parser along.
        var json = new Yaml();
        var cycles = new Cycles();
        Meter meter = null;
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, Object> request = json.load(line);
            switch ((String) request.get("op")) {
                case "cycle" -> {
                    Job job = Job.of(request);
                    meter = new Meter(job, cycles.of(job));
                    meter.launch();
                    System.out.println(0);
                }
                case "start" -> meter.start();
                case "stop" -> System.out.println(meter.stop());
                case "compiled" ->
                    System.out.println(ManagementFactory.getCompilationMXBean().getTotalCompilationTime());
                default -> throw new IllegalArgumentException(line);
            }
        }
    }
}
