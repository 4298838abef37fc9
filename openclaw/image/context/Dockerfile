# OpenClaw under Calciforge's supervisor. `calciforge openclaw build --out DIR` writes this
# file beside the Linux binary that it needs.

# Debian 13 with npm, a user called node, and a Node that OpenClaw supports: 24.16+ or 26.1+.
ARG BASE_IMAGE=docker.io/library/node:26-trixie-slim

# Everything that is downloaded. Each step skips what the base has already, so an image of
# this stage can be the BASE_IMAGE on a machine with no network.
FROM ${BASE_IMAGE} AS downloads
USER root

RUN packages="build-essential ca-certificates chromium curl file fonts-liberation git procps tini \
        python-is-python3 python3 python3-httpx python3-pip python3-pytest python3-venv"; \
    if ! dpkg -s $packages >/dev/null 2>&1; then \
        /usr/bin/apt-get update \
        && DEBIAN_FRONTEND=noninteractive /usr/bin/apt-get install -y --no-install-recommends $packages \
        && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/lib/python3*/EXTERNALLY-MANAGED; \
    fi

# Empty leaves uv out.
ARG UV_VERSION=0.12.21
RUN if [ -n "$UV_VERSION" ] && ! uv --version 2>/dev/null | grep -qwF "$UV_VERSION"; then \
        pip install --no-cache-dir --break-system-packages "uv==$UV_VERSION"; \
    fi

# Empty leaves Homebrew out. It is set up where it will run, then moved aside as the seed of its mount.
ARG HOMEBREW_REPOSITORY=https://github.com/Homebrew/brew
RUN install -d -o node -g node /home/linuxbrew \
    && if [ -n "$HOMEBREW_REPOSITORY" ] && [ ! -d /opt/linuxbrew-seed ]; then \
        runuser -u node -- sh -ec 'mkdir -p /home/linuxbrew/.linuxbrew/bin; cd /home/linuxbrew/.linuxbrew; \
            git clone --filter=blob:none "$0" Homebrew; ln -s ../Homebrew/bin/brew bin/brew; \
            HOMEBREW_NO_ANALYTICS=1 bin/brew update --force --quiet' "$HOMEBREW_REPOSITORY" \
        && mv /home/linuxbrew/.linuxbrew /opt/linuxbrew-seed; \
    fi

ARG OPENCLAW_VERSION=2026.9.6
RUN if ! grep -qsF "\"version\": \"$OPENCLAW_VERSION\"" /usr/local/lib/node_modules/openclaw/package.json; then \
        npm install --global --prefix /usr/local --no-audit --no-fund --allow-scripts=openclaw "openclaw@$OPENCLAW_VERSION" \
        && npm cache clean --force; \
    fi

FROM downloads

# The image's own node and openclaw come before whatever the agent installs.
ENV HOME=/data \
    PATH=/usr/local/bin:/data/.local/bin:/data/.npm-global/bin:/home/linuxbrew/.linuxbrew/bin:/home/linuxbrew/.linuxbrew/sbin:/usr/sbin:/usr/bin:/sbin:/bin \
    NPM_CONFIG_PREFIX=/data/.npm-global \
    HOMEBREW_NO_ANALYTICS=1 \
    OPENCLAW_DATA_DIR=/data/.openclaw \
    SETUP_HOST=0.0.0.0 \
    SETUP_PORT=18789 \
    CALCIFORGE_BROWSER=/usr/bin/chromium

COPY apt entrypoint systemctl /usr/local/bin/
RUN cd /usr/local/bin && chmod 755 apt entrypoint systemctl && ln -sf apt apt-get \
    && echo "export PATH=$PATH" >/etc/profile.d/path.sh \
    && install -d -o node -g node /data && usermod --home /data node

ARG TARGETARCH
COPY calciforge-linux-${TARGETARCH} /usr/local/bin/calciforge

USER node
WORKDIR /data
VOLUME ["/data", "/home/linuxbrew"]
EXPOSE 18789

# Only a 503 fails: a gateway that has stopped is started by the next request.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s --retries=3 \
    CMD [ "$(curl -s -m 8 -o /dev/null -w '%{http_code}' --noproxy '*' "http://127.0.0.1:$SETUP_PORT/__ci_health")" != 503 ]

ENTRYPOINT ["/usr/bin/tini", "--", "/usr/local/bin/entrypoint"]
CMD ["/usr/local/bin/calciforge", "openclaw", "supervise"]
