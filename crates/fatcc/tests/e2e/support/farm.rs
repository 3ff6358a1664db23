//! A real `buildbox-casd` as store and worker, and nginx in front of it.

use std::path::PathBuf;
use std::process::Child;

use super::{Cmd, Project, files_under, wait_until};

pub struct Farm {
    /// The servers' own folder.
    pub home: Project,
    servers: Vec<Child>,
}

impl Farm {
    pub fn start() -> Self {
        let mut farm = Self { home: Project::new(), servers: Vec::new() };
        farm.before_each_job("");
        let runner =
            format!(". {}\nexec buildbox-run-hosttools \"$@\"", farm.home.path("before").display());
        let runner = farm.home.script("runner", &runner);
        let server = farm.home.command("buildbox-casd")
            .arg(format!("--bind={}", farm.address()))
            .arg(format!("--buildbox-run={}", runner.display()))
            .args("--runner-arg=--staging-mode=copy-or-link --cache-failures=false --reserved=1M --log-level=error").arg(farm.home.path("store"))
            .spawn();
        farm.servers.push(server);
        wait_until("the server listens", || farm.home.has("socket"));
        farm
    }

    pub fn address(&self) -> String {
        format!("unix:{}", self.home.path("socket").display())
    }

    /// Has the worker run this shell code first.
    pub fn before_each_job(&self, code: &str) {
        self.home.write("before", format!("case \"$*\" in *--action=*) {code} ;; esac\n"));
    }

    pub fn using(&self, mode: &str, command: Cmd) -> Cmd {
        command
            .env("FATCC_REMOTE", self.address())
            .env("FATCC_REMOTE_MODE", mode)
            .env("FATCC_REMOTE_TIMEOUT", "60")
            .explained()
    }

    pub fn blobs(&self) -> Vec<PathBuf> {
        files_under(&self.home.path("store/cas/objects"))
    }

    pub fn signal(&self, name: &str) {
        self.home
            .command("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", self.servers[0].id()))
            .ok();
    }

    /// Starts nginx on a free port of the loopback address, and returns that. In `directives`,
    /// `PASS` hands a request on. The methods that were called are in `calls`.
    pub fn proxy(&mut self, listen: &str, directives: &str) -> u16 {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let directives = directives.replace("PASS", &format!("grpc_pass {};", self.address()));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        self.home.write(
            "nginx.conf",
            format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ {folders} log_format call $uri; access_log calls call; client_max_body_size 0;
                     server {{ listen 127.0.0.1:{port} {listen}; http2 on; {directives} }} }}"
            ),
        );
        let server = self
            .home
            .command("/usr/sbin/nginx")
            .args("-e errors -c nginx.conf -p")
            .arg(self.home.path(""))
            .spawn();
        self.servers.push(server);
        wait_until("nginx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        port
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        for server in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}
