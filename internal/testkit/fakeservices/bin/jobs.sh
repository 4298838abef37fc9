# shellcheck shell=sh
here=${0%/*}

refuse() { echo "$*" >&2; exit 1; }

# note VERB ARGS... logs a call, and fails it if the test has asked for that.
note() {
	echo "$*" >>"$here/calls"
	if [ -e "$here/fail-$1" ]; then rm "$here/fail-$1"; refuse "Job failed: the test asked for it"; fi
}

# start NAME WORDS runs quoted variables and a command, with no other environment but HOME.
start() {
	(
		cd && eval "env -i HOME=\"\$HOME\" $2 &"
		echo $! >"$here/$1.new"; mv "$here/$1.new" "$here/$1.pid"; : >"$here/$1.began"
		wait
		rm "$here/$1.pid"
	) </dev/null >>"$here/$1.log" 2>&1 &
	until [ -e "$here/$1.began" ]; do sleep 0.01; done
	rm "$here/$1.began"
}

stop() {
	[ ! -e "$here/$1.pid" ] || kill "$(cat "$here/$1.pid")"
	while [ -e "$here/$1.pid" ]; do sleep 0.01; done
}
