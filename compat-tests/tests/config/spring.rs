//! Spring Boot's files, read by a real application on Redisson's starter.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{ChildStdout, Command, Stdio},
    time::Duration,
};

use redisson_lock::{Client, Config};
use tempfile::TempDir;
use testkit::{Deployment, Options, Process, SENTINEL_SERVICE, Server};

use crate::{assert_busy, assert_stored, spring_locations};

/// Both sides see these.
const VARS: [(&str, &str); 5] = [
    ("APP_DB", "7"),
    ("STAGE", "prod"),
    ("SPRING_DATA_REDIS_CLIENTNAME", "both"),
    ("REDIS_FILE", "spring.data.redis.database: 13"),
    ("JAVA_TOOL_OPTIONS", "-Dapp.jvm-db=1 '-Dapp.jvm-db=14'"),
];

/// The files of an application; we are given the first.
pub type Files = &'static [(&'static str, &'static str)];

/// Each case with the database that it means. `PORT` is the right server, `DECOY` a wrong one.
const CASES: [(u32, Files); 12] = [
    (
        7,
        &[(
            "application.yml",
            "app.port: PORT\nspring.data:\n  Redis: {host: '${NOWHERE:127.0.0.1}', port: '${app.port}', \
         database: '${app.db:1}', password: s3cret, connect_timeout: PT20S, timeout: 20s}",
        )],
    ),
    (
        2,
        &[(
            "application.properties",
            "spring.profiles.active=${STAGE}\nspring.data.redis.port=DECOY\n#---\n\
         spring.config.activate.on-profile=prod & !eu\nspring.data.redis.port=PORT\n\
         spring.data.redis.password=s3cr\\u0065t\nspring.data.redis.database=2\n# comment\n#---\n\
         spring.config.activate.on-profile=prod\n#---\n\
         spring.config.activate.on-profile=default\nspring.data.redis.database=1",
        )],
    ),
    (
        3,
        &[
            ("application.yml", "spring.data.redis: {port: DECOY, database: 1, password: s3cret}"),
            ("application.yaml", "spring.data.redis.password: wrong"),
            ("application.properties", "spring.data.redis.port=PORT\nspring.data.redis.database=2"),
            ("config/application.yml", "spring.data.redis.database: 3"),
        ],
    ),
    (
        4,
        &[
            (
                "application.yml",
                "spring.profiles: {active: live, include: base, group.live: [db, eu]}",
            ),
            ("config/application.yml", "spring.data.redis: {port: DECOY, password: s3cret}"),
            ("application-base.yml", "spring.data.redis: {port: DECOY, database: 1}"),
            ("application-live.yml", "spring.data.redis: {port: PORT, database: 2}"),
            ("application-db.properties", "spring.data.redis.database=3"),
            ("application-eu.yml", "spring.data.redis.database: 4"),
        ],
    ),
    (
        5,
        &[
            (
                "application.yml",
                "spring.config.import: classpath:a.yml, b.yml\nspring.profiles.active: p\n\
             spring.data.redis: {port: DECOY, database: 1}",
            ),
            ("a.yml", "spring.data.redis: {port: DECOY, password: s3cret, database: 2}"),
            ("b.yml", "spring.data.redis: {port: PORT, database: 3}"),
            ("a-p.yml", "spring.data.redis.database: 5"),
        ],
    ),
    (
        11,
        &[
            ("application.yml", "spring.config.import: a.yml\nspring.profiles.active: p"),
            ("application-p.yml", "spring.data.redis: {port: PORT, database: 1}"),
            ("a.yml", "spring.data.redis: {port: DECOY, password: s3cret, database: 2}"),
            ("a-p.yml", "spring.data.redis.database: 11"),
        ],
    ),
    (
        12,
        &[
            ("application.yml", "spring.profiles.active: p"),
            (
                "application-p.yml",
                "spring.config.import: a.yml, b.yml\nspring.data.redis.port: DECOY",
            ),
            ("a.yml", "spring.data.redis: {port: PORT, password: s3cret, database: 1}"),
            ("a-p.yml", "spring.data.redis.database: 2"),
            ("b.yml", "spring.data.redis.database: 12"),
        ],
    ),
    (
        6,
        &[(
            "application.yml",
            "spring.data.redis: {url: 'redis://default:s3cret@127.0.0.1:PORT/6', database: 6, port: DECOY}",
        )],
    ),
    (
        7,
        &[(
            "application.yml",
            "spring.data.redis.port: DECOY\nspring.redis.redisson.config: |\n  singleServerConfig:\n    \
         address: redis://127.0.0.1:${app.port:PORT}\n    password: s3cret\n    database: ${APP_DB}\n",
        )],
    ),
    (
        8,
        &[
            ("application.properties", "spring.redis.redisson.file=classpath:conf/r.yaml"),
            (
                "conf/r.yaml",
                "singleServerConfig:\n  address: redis://127.0.0.1:PORT\n  password: s3cret\n  database: ${NO:-8}",
            ),
        ],
    ),
    (
        9,
        &[
            ("application.yml", "spring.data.redis: {port: PORT, password: s3cret, database: 1}"),
            ("application-default.yml", "spring.data.redis.database: 9"),
        ],
    ),
    (
        10,
        &[(
            "application.properties",
            "spring.data.redis.port=PORT\nspring.data.redis.database=10\n\
         spring.data.redis.username=orders\nspring.data.redis.password=pä",
        )],
    ),
];

/// `compat.Service` in a JVM.
struct Service {
    process: Process,
    replies: Lines<BufReader<ChildStdout>>,
    /// Its working directory.
    folder: TempDir,
}

impl Service {
    fn start(boot: &str, redisson: &str, decoy: &Server) -> Self {
        let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("spring-{boot}"));
        let build = Command::new("mvn")
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/spring"))
            .args(["--batch-mode", "compiler:compile", "dependency:build-classpath"])
            .args([format!("-Dboot.version={boot}"), format!("-Dredisson.version={redisson}")])
            .arg(format!("-Doutput={}", output.display()))
            .output()
            .expect("`mvn` is not on PATH: install Maven");
        assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stdout));
        let jars = fs::read_to_string(output.join("classpath")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut java = Command::new("java");
        java.current_dir(&folder)
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"])
            .arg(format!("{}:{jars}", output.join("classes").display()))
            .args(["compat.Service", &decoy.port().to_string()])
            .envs(VARS)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = Process::spawn(&mut java).expect("`java` is not on PATH: install a JDK");
        let replies = BufReader::new(process.child().stdout.take().unwrap()).lines();
        Self { process, replies, folder }
    }

    fn say(&mut self, line: &str) {
        writeln!(self.process.child().stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Java takes `job`, which must be `key` in `database` on `server`, and hands it to us. Java has
    /// `properties` as arguments, and we have them as variables.
    async fn contend(
        &mut self,
        files: &[(&str, String)],
        properties: &[(&str, &str)],
        server: &Server,
        database: u32,
        key: &str,
    ) {
        let case = format!("{files:#?} {properties:?}");
        let folder = self.folder.path().to_owned();
        for entry in fs::read_dir(&folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
        for (name, text) in files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mut vars = [&VARS, properties].concat();
        let mut class_path = folder.join("src/main/resources");
        if class_path.exists() {
            vars.push(("user.dir", folder.to_str().unwrap()));
        } else {
            class_path.clone_from(&folder);
        }
        let arguments: String =
            properties.iter().map(|(name, value)| format!("\t--{name}={value}")).collect();
        self.say(&format!("{}{arguments}", class_path.display()));
        assert!(self.replies.any(|line| line.unwrap() == "held"), "Java did not start: {case}");
        assert_stored(server, database, key, &case);

        let config = Config::from_file_with_vars(folder.join(files[0].0), vars).expect(&case);
        let client = Client::with_config(config).await.expect(&case);
        let lock = client.get_lock("job");
        assert_busy(&lock, &case).await;
        self.say("release");
        lock.try_lock_for(Duration::from_secs(20)).await.unwrap().unlock().await.unwrap();
        assert!(self.replies.any(|line| line.unwrap() == "stopped"), "Java did not stop: {case}");
    }
}

fn nodes(servers: &Deployment) -> String {
    servers.seeds().iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

async fn every_case(service: &mut Service, decoy: &Server) {
    let server = Server::with(&Options::new().password("s3cret"));
    // Java reads a properties file as Latin-1, whatever it was saved as.
    server.cmd(&["ACL", "SETUSER", "orders", "on", ">pÃ¤", "~*", "&*", "+@all"]);
    let fill = |text: &str| {
        text.replace("PORT", &server.port().to_string()).replace("DECOY", &decoy.port().to_string())
    };
    let plain = CASES.into_iter().map(|(database, files)| (database, &[][..], files));
    for (database, properties, files) in plain.chain(spring_locations::CASES.iter().copied()) {
        let files: Vec<_> = files.iter().map(|&(name, text)| (name, fill(text))).collect();
        service.contend(&files, properties, &server, database, "job").await;
    }

    let sentinel = Deployment::sentinel();
    let text = format!(
        "spring.data.redis: {{database: 2, sentinel: {{master: {SENTINEL_SERVICE}, nodes: '{}'}}}}",
        nodes(&sentinel)
    );
    service.contend(&[("application.yml", text)], &[], sentinel.master_of("job"), 2, "job").await;

    let cluster = Deployment::cluster();
    let text = format!("spring.data.redis: {{database: 2, cluster.nodes: [{}]}}", nodes(&cluster));
    service.contend(&[("application.yml", text)], &[], cluster.master_of("job"), 0, "job").await;
}

#[tokio::test]
async fn boot_3_with_redisson_3() {
    let decoy = Server::start();
    every_case(&mut Service::start("3.5.16", "3.52.0", &decoy), &decoy).await;
}

#[tokio::test]
async fn boot_4_with_redisson_4() {
    let server = Server::start();
    let mut service = Service::start("4.2.1", "4.9.0", &server);
    every_case(&mut service, &server).await;

    // Redisson's own prefix mapper leaves alone a name that has the prefix already.
    for (prefix, key) in [("shop:", "shop:job"), ("jo", "job")] {
        let own = format!(
            "singleServerConfig: {{address: 'redis://{}'}}\n\
             nameMapper: !<org.redisson.config.PrefixNameMapper> {{prefix: '{prefix}'}}",
            server.addr()
        );
        let pointer = "spring.redis.redisson.file: classpath:r.yaml".to_owned();
        service
            .contend(&[("application.yml", pointer), ("r.yaml", own)], &[], &server, 0, key)
            .await;
    }
}
