package compat;

import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.Codec;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Makes stock Redisson clients. */
public final class Clients {
    private Clients() {}

    /**
     * Connects with Redisson's defaults, but for the codec, which only a group lock uses.
     *
     * @param target a URL as the Rust client takes it, or the path of a Redisson YAML or JSON file
     * @param settings any of {@code watchdog=MILLIS}, {@code fairWait=MILLIS}, {@code sharded=AUTO|ON|OFF},
     *     {@code listen=MASTER|SLAVE}, {@code codec=CLASS}, {@code nettyThreads=COUNT}, {@code checkSlaves=false}
     */
    public static RedissonClient connect(String target, String... settings) throws Exception {
        Config config = target.contains("://") ? fromUrl(URI.create(target)) : fromFile(target);
        if (config.getCodec() == null) {
            // The default codecs of old versions do not start on a current JDK.
            config.setCodec(StringCodec.INSTANCE);
        }
        for (String setting : settings) {
            String[] pair = setting.split("=", 2);
            switch (pair[0]) {
                case "watchdog" -> config.setLockWatchdogTimeout(Long.parseLong(pair[1]));
                case "codec" -> config.setCodec((Codec) Class.forName(pair[1]).getConstructor().newInstance());
                case "nettyThreads" -> config.setNettyThreads(Integer.parseInt(pair[1]));
                case "checkSlaves" -> Calls.call(config, "setCheckLockSyncedSlaves", pair[1]);
                case "fairWait" -> Calls.call(config, "setFairLockWaitTimeout", pair[1]);
                case "sharded" -> Calls.call(config.useClusterServers(), "setShardedSubscriptionMode", pair[1]);
                case "listen" -> Calls.call(config.useClusterServers(), "setSubscriptionMode", pair[1]);
                default -> throw new IllegalArgumentException("unknown setting " + pair[0]);
            }
        }
        return Redisson.create(config);
    }

    private static Config fromFile(String path) throws Exception {
        String reader = path.endsWith(".json") ? "fromJSON" : "fromYAML";
        return (Config) Calls.call(Config.class, reader, Files.readString(Path.of(path)));
    }

    private static Config fromUrl(URI url) throws Exception {
        List<String> hosts = new ArrayList<>(List.of(url.getHost() + ":" + url.getPort()));
        hosts.addAll(parameter(url, "node"));
        String[] nodes = hosts.stream().map(host -> "redis://" + host).toArray(String[]::new);

        Config config = new Config();
        Object servers = switch (url.getScheme()) {
            case "redis" -> config.useSingleServer().setAddress(nodes[0]);
            case "redis-cluster" -> config.useClusterServers().addNodeAddress(nodes);
            case "redis-replicated" -> config.useReplicatedServers().addNodeAddress(nodes);
            case "redis-sentinel" -> config.useSentinelServers().addSentinelAddress(nodes);
            default -> throw new IllegalArgumentException("unknown scheme " + url.getScheme());
        };
        set(servers, "setMasterName", parameter(url, "sentinelServiceName"));
        set(servers, "setSentinelUsername", parameter(url, "sentinelUsername"));
        set(servers, "setSentinelPassword", parameter(url, "sentinelPassword"));
        if (url.getPath().length() > 1) {
            Calls.call(servers, "setDatabase", url.getPath().substring(1));
        }
        if (url.getUserInfo() != null) {
            String[] user = url.getUserInfo().split(":", 2);
            set(servers, "setUsername", List.of(user[0]));
            set(servers, "setPassword", List.of(user[1]));
        }
        return config;
    }

    private static void set(Object servers, String setter, List<String> values) throws Exception {
        for (String value : values) {
            if (!value.isEmpty()) {
                Calls.call(servers, setter, value);
            }
        }
    }

    private static List<String> parameter(URI url, String name) {
        return List.of(url.getQuery() == null ? new String[0] : url.getQuery().split("&")).stream()
                .filter(pair -> pair.startsWith(name + "="))
                .map(pair -> pair.substring(name.length() + 1))
                .toList();
    }
}
