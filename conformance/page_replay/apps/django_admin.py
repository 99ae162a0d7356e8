"""Django's admin with 60 invoices, and at /docs/ Swagger UI, which React draws. Works on Django 4.2 and 5.2."""

import datetime
import sys
from pathlib import Path

import django
from django.conf import settings
from swagger_ui_bundle import swagger_ui_path

PORT, _, FOLDER, PASSWORD = sys.argv[1:]
contrib = ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles"]
settings.configure(
    DEBUG=True,
    SECRET_KEY="sample",
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    ALLOWED_HOSTS=["127.0.0.1"],
    USE_TZ=True,
    COLUMNS_FILE=Path(FOLDER, "columns"),
    TIME_ZONE="UTC",
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    INSTALLED_APPS=[f"django.contrib.{name}" for name in contrib] + ["billing"],
    STATICFILES_DIRS=[("swagger", swagger_ui_path)],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{FOLDER}/data.sqlite3"}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],  # Fast, for a sample.
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
)
django.setup()

# ruff: noqa: E402 - Models can be imported only once Django is set up.
from billing.models import Customer, Invoice
from django.contrib import admin, auth
from django.contrib.auth.models import User
from django.core.management import call_command
from django.http import HttpResponse, JsonResponse
from django.urls import path

NAMES = ["Acme", "Borealis", "Cobalt", "Dunlin", "Everest", "Fjord", "Garnet", "Halcyon", "Ibis", "Juniper"]


def add_rows():
    User.objects.create_superuser("ana", "", PASSWORD)
    Customer.objects.bulk_create(Customer(id=n + 1, name=name) for n, name in enumerate(NAMES))
    Invoice.objects.bulk_create(
        Invoice(
            id=n,
            number=f"INV-{1000 + n}",
            customer_id=n * 7 % 10 + 1,
            amount=100 + n * 37.25,
            tax=round(20 + n * 7.45, 2),
            status=["open", "paid", "void"][n % 3],
            issued=datetime.date(2026, 1, 1) + datetime.timedelta(n * 3),
            reference=f"PO-{n * 13}",
        )
        for n in range(1, 61)
    )


def sign_in(request):
    """Always ask for the password. Runs that share Skyvern's browser share its cookies too."""
    if request.method == "GET":
        auth.logout(request)
    return admin.site.login(request)


def docs(request):
    return HttpResponse("""<!DOCTYPE html><title>Billing API</title>
<link rel=stylesheet href=/static/swagger/swagger-ui.css>
<div id=ui></div><script src=/static/swagger/swagger-ui-bundle.js></script>
<script>SwaggerUIBundle({url: "/openapi.json", dom_id: "#ui", validatorUrl: null})</script>""")


def openapi(request):
    number = {"name": "number", "in": "path", "required": True, "schema": {"type": "string"}}

    def get(summary, *parameters):
        return {"get": {"summary": summary, "parameters": parameters, "responses": {"200": {"description": "Found"}}}}

    return JsonResponse(
        {
            "openapi": "3.0.0",
            "info": {"title": "Billing API", "version": "1"},
            "paths": {
                "/api/customers": get("List customers"),
                "/api/invoices/{number}": get("Read an invoice", number),
            },
        }
    )


def invoice(request, number):
    return JsonResponse(Invoice.objects.values("number", "amount", "status").get(number=number))


urlpatterns = [
    path("admin/login/", sign_in),
    path("admin/", admin.site.urls),
    path("docs/", docs),
    path("openapi.json", openapi),
    path("api/invoices/<number>", invoice),
]

if __name__ == "__main__":
    call_command("migrate", run_syncdb=True, verbosity=0)
    add_rows()
    call_command("runserver", f"127.0.0.1:{PORT}", use_reloader=False)
